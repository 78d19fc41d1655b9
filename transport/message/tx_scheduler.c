#include "transport/message/tx_scheduler.h"

#include <errno.h>

#include "transport/message/reliable_tx.h"
#include "transport/message/send_shape.h"
#include "transport/peer/contact.h"
#include "transport/support/copy.h"

/* Enough to keep a full window in flight while the next message is being accepted. */
#define MAX_BACKLOG (5 * MIB / 4)
#define MAX_AWAITING_PEER 64u
#define PACKETS_PER_TURN 32u

/* How long a new name may hold up its possible twins; the resolution delay of RFC 8305. */
#define NEWCOMER_NS (50 * NS_PER_MS)

/* A run's messages cannot be fragmented, so they must fit a packet whatever becomes of the MTU. */
#define RUN_LENGTH_MAX (WIRE_MIN_MTU - WIRE_HEADER_SIZE - WIRE_RELIABLE_SIZE)

/* ---- Channels --------------------------------------------------------------------------- */

/* Makes the peer's channel in `channel`, which is NULL if there was no memory for it. */
static struct tx_channel *channel_init(struct tx_scheduler *scheduler, struct peer *peer,
				       struct tx_channel *channel)
{
	if (!channel)
		return NULL;
	channel->peer = peer;
	channel->pool = &scheduler->pool;
	channel->timers = &scheduler->timers;
	channel->backlog = 0;
	channel->count = 0;
	channel->refused = false;
	channel->reliable_first = false;
	channel->new_until_ns = 0;
	list_init(&channel->runnable);
	list_init(&channel->newcomer);
	list_init(&channel->unreliable);
	list_init(&channel->unsent);
	list_init(&channel->unacknowledged);
	reliable_tx_init(channel);
	peer->streams.out = channel;
	return channel;
}

/*
 * A name that has yet to answer may turn out to be a peer that we have. So that the two keep one
 * order, a reliable message waits a moment for an earlier one to a new name with the same port.
 * Two numbers are suspected of that only while both are new.
 */
static bool is_held(const struct tx_scheduler *scheduler, const struct tx_channel *channel)
{
	const struct tx_message *next = tx_channel_first(&channel->unsent);

	list_for_each(node, &scheduler->newcomers) {
		const struct tx_channel *other = container_of(node, struct tx_channel, newcomer);
		const struct tx_message *earlier = tx_channel_first(&other->unsent);

		if (next && earlier && other->peer->port == channel->peer->port &&
		    (other->peer->host || channel->new_until_ns) &&
		    wire_is_newer(next->serial, earlier->serial))
			return true;
	}
	return false;
}

static void channel_review(struct tx_scheduler *scheduler, struct tx_channel *channel);

static void stop_holding(struct tx_scheduler *scheduler, struct tx_channel *newcomer)
{
	struct list held;

	list_remove(&newcomer->newcomer);
	list_init(&held);
	list_splice(&held, &scheduler->held);
	for (struct list *node; (node = list_pop(&held));)
		channel_review(scheduler, container_of(node, struct tx_channel, runnable));
}

/* After any change to a channel: gives it its place in the round, or frees it if it is empty. */
static void channel_review(struct tx_scheduler *scheduler, struct tx_channel *channel)
{
	const bool can_send =
		channel->count && channel->peer->mtu &&
		(!list_is_empty(&channel->unreliable) || reliable_tx_can_send(channel));

	if (unlikely(list_is_linked(&channel->newcomer)) && (channel->peer->mtu || !channel->count))
		stop_holding(scheduler, channel);
	if (!can_send) {
		list_remove(&channel->runnable);
	} else if (unlikely(is_held(scheduler, channel))) {
		list_remove(&channel->runnable);
		list_append(&scheduler->held, &channel->runnable);
	} else if (!list_is_linked(&channel->runnable)) {
		const uint8_t rail = channel->peer->path->rail->index;

		list_append(&scheduler->runnable[rail], &channel->runnable);
		scheduler->busy_rails |= 1u << rail;
	}
	if (channel->count == 0) {
		channel->peer->streams.out = NULL;
		reliable_tx_fini(channel);
		tx_pool_free(&scheduler->pool, channel);
	}
}

/* ---- Accepting -------------------------------------------------------------------------- */

/*
 * A peer may have no more waiting than half of what is left for the others. However many are
 * stuck, then, there is room for a shorter message. Only a ready peer's first is exempt.
 */
static bool admit(struct tx_scheduler *scheduler, const struct peer *peer, uint32_t length)
{
	const size_t used = heap_used(scheduler->pool.heap);
	const size_t capacity = heap_capacity(scheduler->pool.heap);
	const size_t allowance = (capacity - MIN(used, capacity)) / 2;
	struct tx_channel *channel = peer->streams.out;

	if (!channel) {
		const bool admitted = peer->state == UDG_PEER_READY || !used || length <= allowance;

		scheduler->pool.starved |= !admitted;
		return admitted;
	}
	if (channel->backlog < MAX_BACKLOG && channel->backlog + length <= allowance &&
	    (peer->mtu || channel->count < MAX_AWAITING_PEER))
		return true;
	channel->refused = true;
	channel->wake_backlog = channel->backlog - channel->backlog / 4;
	return false;
}

static struct list *queue_for(struct tx_channel *channel, bool is_reliable)
{
	return is_reliable ? &channel->unsent : &channel->unreliable;
}

/*
 * The newest message of this kind, if it is a bundle that has not gone into a packet. A peer may
 * have several ids, and a bundle reports its outcomes under one.
 */
static struct tx_message *open_bundle(const struct peer *peer, const struct udg_outgoing *message)
{
	const bool is_reliable = message->flags & UDG_SEND_RELIABLE;
	const struct list *queue =
		peer->streams.out ? queue_for(peer->streams.out, is_reliable) : NULL;
	struct tx_message *last;

	if (!queue || list_is_empty(queue))
		return NULL;
	last = container_of(queue->prev, struct tx_message, node);
	return last->capacity && last->peer == message->peer ? last : NULL;
}

/* A message is worth packing if at least two of its size would share a packet. */
static uint32_t packing_limit(const struct tx_scheduler *scheduler, const struct peer *peer,
			      bool is_reliable)
{
	const uint32_t half = tx_message_room(scheduler->pool.peers, peer, is_reliable) / 2;

	return MIN(half - WIRE_PACKED_PREFIX_SIZE, peer->max_message_size);
}

/* `tx` is new, or NULL if there was no room for it. */
static int append(struct tx_scheduler *scheduler, struct peer *peer, struct tx_message *tx)
{
	struct tx_channel *channel = peer->streams.out;

	if (!tx)
		return -EAGAIN;
	if (!channel &&
	    !(channel = channel_init(scheduler, peer,
				     tx_pool_alloc(&scheduler->pool, sizeof(*channel))))) {
		tx_message_discard(tx);
		return -EAGAIN;
	}
	if (unlikely(!peer->tx_messages) && tx->is_reliable && peer->named) {
		channel->new_until_ns = context_now(scheduler->pool.peers->context) + NEWCOMER_NS;
		if (!peer->path)
			list_append(&scheduler->newcomers, &channel->newcomer);
	}
	tx->serial = ++scheduler->pool.last_serial;
	list_append(queue_for(channel, tx->is_reliable), &tx->node);
	channel->backlog += tx->footprint;
	channel->count++;
	channel_review(scheduler, channel);
	return 0;
}

static int enqueue(struct tx_scheduler *scheduler, struct peer *peer,
		   const struct udg_outgoing *message, uint32_t length,
		   enum tx_message_storage storage, bool packs)
{
	const bool is_reliable = message->flags & UDG_SEND_RELIABLE;
	struct tx_message *tx;

	if (!admit(scheduler, peer, length))
		return -EAGAIN;
	tx = packs ? tx_message_create_bundle(
			     &scheduler->pool, message->peer, is_reliable,
			     tx_message_room(scheduler->pool.peers, peer, is_reliable))
		   : tx_message_create(&scheduler->pool, message, length, storage);
	if (tx && packs)
		bundle_add(tx, message, length);
	return append(scheduler, peer, tx);
}

size_t tx_scheduler_accept_run(struct tx_scheduler *scheduler, struct peer *peer,
			       const struct udg_outgoing *messages, size_t count)
{
	const struct send_shape shape = send_shape(messages);
	uint32_t alike = 0;

	if ((messages->flags & ~(uint32_t)UDG_SEND_MORE) != UDG_SEND_RELIABLE ||
	    messages->iov_count ||
	    shape.length - 1 >= MIN(RUN_LENGTH_MAX, peer->max_message_size) ||
	    scheduler->pool.reports_outcomes || peer_is_mute(scheduler->pool.peers, peer))
		return 0;
	while (alike < MIN(count, PACKETS_PER_TURN) && send_has_shape(&messages[alike], shape))
		alike++;
	if (alike < 2 || !admit(scheduler, peer, alike * (uint32_t)shape.length) ||
	    append(scheduler, peer, tx_message_create_run(&scheduler->pool, messages, alike)) < 0)
		return 0;
	return alike;
}

/* One packet to a peer that is ready: like a plain datagram, it goes in the ring or is refused. */
static int send_at_once(struct tx_scheduler *scheduler, struct peer *peer,
			const struct udg_outgoing *message, uint32_t length,
			enum tx_message_storage storage)
{
	struct tx_ring *ring = peer_ring(peer);
	struct tx_message *tx;

	if (tx_scheduler_has_unreliable(peer))
		tx_scheduler_pump(scheduler);
	if (ring->stopped || !tx_room_for_data(ring) || tx_scheduler_has_unreliable(peer)) {
		tx_ring_stop(ring);
		return -EAGAIN;
	}
	tx = tx_message_create(&scheduler->pool, message, length,
			       storage == TX_MESSAGE_LENT ? TX_MESSAGE_LENT : TX_MESSAGE_FLEETING);
	if (!tx)
		return -EAGAIN;
	tx_message_plan(tx, peer);
	tx_message_emit(tx, peer, 0, NULL);
	tx_message_release(tx, 0);
	return 0;
}

int tx_scheduler_accept(struct tx_scheduler *scheduler, struct peer *peer,
			const struct udg_outgoing *message, uint32_t length)
{
	const bool is_reliable = message->flags & UDG_SEND_RELIABLE;
	const bool lends =
		message->flags & UDG_SEND_ZERO_COPY && length >= scheduler->zero_copy_min;
	const enum tx_message_storage storage = lends ? TX_MESSAGE_LENT : TX_MESSAGE_COPIED;
	struct tx_message *bundle;

	if (!peer->mtu)
		return enqueue(scheduler, peer, message, length, storage, false);
	if (!scheduler->coalesces || lends ||
	    length > packing_limit(scheduler, peer, is_reliable)) {
		if (is_reliable || length > tx_message_room(scheduler->pool.peers, peer, false))
			return enqueue(scheduler, peer, message, length, storage, false);
		return send_at_once(scheduler, peer, message, length, storage);
	}
	bundle = open_bundle(peer, message);
	if (!bundle || !bundle_has_room(bundle, length))
		return enqueue(scheduler, peer, message, length, storage, true);
	bundle_add(bundle, message, length);
	return 0;
}

/* Returns how many of `count`, which have room, were like the first. */
NOINLINE static size_t pack_run(uint8_t *out, const struct udg_outgoing *message, size_t count,
				struct send_shape shape)
{
	size_t left = count;

	for (; left && send_has_shape(message, shape); left--, message++) {
		const void *const data = message->data;

		out = copy_bytes(wire_put16(out, (uint16_t)shape.length), data, shape.length);
	}
	return count - left;
}

size_t tx_scheduler_pack(struct tx_scheduler *scheduler, struct peer *peer,
			 const struct udg_outgoing *messages, size_t count)
{
	const struct send_shape shape = send_shape(messages);
	const size_t stride = WIRE_PACKED_PREFIX_SIZE + shape.length;
	struct tx_message *bundle = open_bundle(peer, messages);
	size_t packed;

	if (!bundle || bundle->receipts || messages->iov_count ||
	    messages->flags & ~(uint32_t)(UDG_SEND_MORE | UDG_SEND_RELIABLE) ||
	    shape.length > packing_limit(scheduler, peer, bundle->is_reliable))
		return 0;
	packed = pack_run(bundle->bytes + bundle->length, messages,
			  MIN(count, (bundle->capacity - bundle->length) / stride), shape);
	bundle->length += (uint32_t)(packed * stride);
	bundle->count += (uint32_t)packed;
	return packed;
}

void tx_scheduler_take_back(struct tx_scheduler *scheduler, struct peer *peer,
			    const struct unsent_packet *packet)
{
	struct tx_pool *pool = &scheduler->pool;
	struct tx_channel *channel = peer ? peer->streams.out : NULL;
	struct tx_message *tx;

	if (peer && !channel)
		channel =
			channel_init(scheduler, peer, tx_pool_alloc_anyway(pool, sizeof(*channel)));
	tx = channel ? tx_message_create_packet(pool, peer->id, packet) : NULL;
	if (tx) {
		list_prepend(&channel->unreliable, &tx->node);
		channel->backlog += tx->footprint;
		channel->count++;
		contact_note_use(pool->peers, peer);
	} else if (packet->owner) {
		packet->owner->retired(packet->owner, UDG_OUTCOME_FAILED, -ECANCELED);
	} else if (packet->receipt) {
		packet->receipt->error = -ECANCELED;
	} else {
		context_count_outcome(pool->peers->context, UDG_OUTCOME_FAILED, 1);
	}
	if (channel)
		channel_review(scheduler, channel);
}

/* ---- Feeding the ring ------------------------------------------------------------------- */

static uint32_t send_unreliable(struct tx_channel *channel, uint32_t limit)
{
	uint32_t sent = 0;

	for (struct tx_message *tx;
	     sent < limit && (tx = tx_channel_first(&channel->unreliable));) {
		if (!tx_message_plan(tx, channel->peer)) {
			tx_channel_release(channel, tx, -EMSGSIZE);
			continue;
		}
		tx_channel_emit(channel, tx, tx->emitted++, NULL);
		sent++;
		if (tx->emitted == tx->packets)
			tx_channel_release(channel, tx, 0);
	}
	return sent;
}

/* Bulk traffic always leaves some slots for datagrams, and lets a stopped ring get to half. */
static uint32_t share_of_ring(const struct tx_ring *ring)
{
	const uint32_t reserved =
		TX_RESERVED_FOR_PROBE + TX_RESERVED_FOR_CONTROL + (ring->depth + 3) / 8;

	return ring->stopped ? 0 : tx_room_above(ring, reserved);
}

static void feed(struct tx_scheduler *scheduler, const struct rail *rail)
{
	struct peers *peers = scheduler->pool.peers;
	struct list *runnable = &scheduler->runnable[rail->index];
	uint32_t room = share_of_ring(&rail->ring);

	while (room && !list_is_empty(runnable)) {
		struct tx_channel *channel =
			container_of(list_pop(runnable), struct tx_channel, runnable);
		const uint32_t share = MIN(room, PACKETS_PER_TURN);
		/* While any name is new, each message has to be checked against it. */
		const uint32_t reliable_share = list_is_empty(&scheduler->newcomers) ? share : 1;
		uint32_t sent = 0;

		/* The two kinds take turns to go first, so that neither starves the other. */
		if (channel->peer->mtu && channel->peer->path->rail == rail) {
			contact_note_use(peers, channel->peer);
			channel->reliable_first = !channel->reliable_first;
			sent = channel->reliable_first ? reliable_tx_send(channel, reliable_share)
						       : 0;
			sent += send_unreliable(channel, share - sent);
			if (reliable_share == share || sent == 0)
				sent += reliable_tx_send(channel,
							 MIN(share - sent, reliable_share));
		}
		room -= sent;
		channel_review(scheduler, channel);
	}
	if (list_is_empty(runnable))
		scheduler->busy_rails &= ~(1u << rail->index);
}

void tx_scheduler_pump(struct tx_scheduler *scheduler)
{
	rails_for_each(rail, scheduler->pool.peers->rails)
		if (scheduler->busy_rails & 1u << rail->index)
			feed(scheduler, rail);
}

void tx_scheduler_take_ack(struct tx_scheduler *scheduler, struct peer *peer,
			   const struct wire_ack *ack)
{
	struct udg_stats *stats = &scheduler->pool.peers->context->stats;
	struct tx_channel *channel = peer->streams.out;
	bool is_true;

	if (!ack->stream || ack->stream != peer->streams.tx_stream) {
		stats->rx_stale++;
		return;
	}
	is_true = channel ? reliable_tx_take_ack(channel, ack)
			  : !wire_is_newer(ack->next, peer->streams.tx_next);
	if (!is_true) {
		stats->rx_malformed++;
		return;
	}
	contact_acknowledged(peer);
	if (channel)
		channel_review(scheduler, channel);
}

static struct tx_channel *oldest_newcomer(const struct tx_scheduler *scheduler)
{
	return list_is_empty(&scheduler->newcomers)
		       ? NULL
		       : container_of(scheduler->newcomers.next, struct tx_channel, newcomer);
}

uint64_t tx_scheduler_deadline_ns(const struct tx_scheduler *scheduler)
{
	const struct tx_channel *newcomer = oldest_newcomer(scheduler);
	const uint64_t timers_ns = timers_next_ns(&scheduler->timers);

	return unlikely(newcomer) ? MIN(timers_ns, newcomer->new_until_ns) : timers_ns;
}

void tx_scheduler_run_timers(struct tx_scheduler *scheduler)
{
	const uint64_t now_ns = scheduler->pool.peers->context->now_ns;

	for (struct tx_channel *newcomer;
	     (newcomer = oldest_newcomer(scheduler)) && now_ns >= newcomer->new_until_ns;)
		stop_holding(scheduler, newcomer);
	for (struct timer *timer; (timer = timers_take_due(&scheduler->timers, now_ns));) {
		struct tx_channel *channel = container_of(timer, struct tx_channel, window.timer);

		/* Keep the peer's clock running even if nothing can be sent to it. */
		contact_note_use(scheduler->pool.peers, channel->peer);
		reliable_tx_timeout(channel);
		channel_review(scheduler, channel);
	}
}

/* ---- News of peers ---------------------------------------------------------------------- */

void tx_scheduler_peer_rerouted(struct tx_scheduler *scheduler, struct peer *peer, bool is_new_path)
{
	struct tx_channel *channel = peer->streams.out;

	if (!channel)
		return;
	list_remove(&channel->runnable); /* it may be on another rail's list */
	if (is_new_path)
		reliable_tx_reroute(channel);
	channel_review(scheduler, channel);
}

void tx_scheduler_peer_lost(struct tx_scheduler *scheduler, struct peer *peer, int error)
{
	struct tx_channel *channel = peer->streams.out;

	peer->streams.tx_stream = 0;
	if (!channel)
		return;
	reliable_tx_abort(channel, error);
	if (!peer->mtu && error != -ECONNRESET)
		tx_channel_release_all(channel, &channel->unreliable, error);
	channel_review(scheduler, channel);
}

/* Merges two queues in the order in which their messages were accepted. */
static void interleave(struct list *kept, struct list *other)
{
	struct list *place = kept->next;

	for (struct tx_message *tx; (tx = tx_channel_first(other));) {
		for (; place != kept; place = place->next) {
			const struct tx_message *next =
				container_of(place, struct tx_message, node);

			if (!next->emitted && wire_is_newer(next->serial, tx->serial))
				break;
		}
		list_remove(&tx->node);
		list_append(place, &tx->node);
	}
}

/* `from` has no stream: it never knew who it was talking to, or has just found that it was wrong.
 */
void tx_scheduler_peer_merged(struct tx_scheduler *scheduler, struct peer *from, struct peer *to)
{
	struct tx_channel *channel = from->streams.out;
	struct tx_channel *kept = to->streams.out;

	if (!channel)
		return;
	if (kept) {
		list_splice(&kept->unreliable, &channel->unreliable);
		interleave(&kept->unsent, &channel->unsent);
		kept->backlog += channel->backlog;
		kept->count += channel->count;
		scheduler->pool.peers->context->writable_due |= channel->refused;
		channel->count = 0;
		channel_review(scheduler, channel);
	} else {
		from->streams.out = NULL;
		to->streams.out = channel;
		channel->peer = to;
		list_remove(&channel->runnable);
		reliable_tx_init(channel);
	}
	channel_review(scheduler, to->streams.out);
}
