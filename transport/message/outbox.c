#include "transport/message/outbox.h"

#include <errno.h>

#include "transport/message/outgoing.h"
#include "transport/message/reliable_tx.h"
#include "transport/peer/contact.h"
#include "transport/support/copy.h"

/* Enough to keep a full window in flight while the next message is being accepted. */
#define MAX_BACKLOG (5 * MIB / 4)
#define MAX_AWAITING_PEER 64u
#define PACKETS_PER_TURN 32u

/* ---- Flows ------------------------------------------------------------------------------ */

static struct outflow *flow_create(struct outbox *outbox, struct peer *peer)
{
	struct outflow *flow = outbound_pool_alloc(&outbox->pool, sizeof(*flow));

	if (!flow)
		return NULL;
	flow->peer = peer;
	flow->pool = &outbox->pool;
	flow->timers = &outbox->timers;
	flow->backlog = 0;
	flow->count = 0;
	flow->refused = false;
	flow->reliable_first = false;
	list_init(&flow->runnable);
	list_init(&flow->unreliable);
	list_init(&flow->unsent);
	list_init(&flow->unacknowledged);
	reliable_tx_init(flow);
	peer->streams.out = flow;
	return flow;
}

/* After any change to a flow: gives it its place in the round, or frees it if it is empty. */
static void flow_review(struct outbox *outbox, struct outflow *flow)
{
	const bool can_send = flow->count && flow->peer->mtu &&
			      (!list_is_empty(&flow->unreliable) || reliable_tx_can_send(flow));

	if (!can_send)
		list_remove(&flow->runnable);
	else if (!list_is_linked(&flow->runnable))
		list_append(&outbox->runnable, &flow->runnable);
	if (flow->count == 0) {
		flow->peer->streams.out = NULL;
		reliable_tx_fini(flow);
		outbound_pool_free(&outbox->pool, flow);
	}
}

/* ---- Accepting -------------------------------------------------------------------------- */

/*
 * A peer may have no more waiting than half of what is left for the others. However many are
 * stuck, then, there is room for a shorter message. Only a ready peer's first is exempt.
 */
static bool admit(struct outbox *outbox, const struct peer *peer, uint32_t length)
{
	const size_t used = heap_used(outbox->pool.heap);
	const size_t capacity = heap_capacity(outbox->pool.heap);
	const size_t allowance = (capacity - MIN(used, capacity)) / 2;
	struct outflow *flow = peer->streams.out;

	if (!flow) {
		const bool admitted = peer->state == UDG_PEER_READY || !used || length <= allowance;

		outbox->pool.starved |= !admitted;
		return admitted;
	}
	if (flow->backlog < MAX_BACKLOG && flow->backlog + length <= allowance &&
	    (peer->mtu || flow->count < MAX_AWAITING_PEER))
		return true;
	flow->refused = true;
	flow->wake_backlog = flow->backlog - flow->backlog / 4;
	return false;
}

static struct list *queue_for(struct outflow *flow, bool is_reliable)
{
	return is_reliable ? &flow->unsent : &flow->unreliable;
}

/*
 * The newest message of this kind, if it is a bundle that has not gone into a packet. A peer may
 * have several ids, and a bundle reports its outcomes under one.
 */
static struct outbound *open_bundle(const struct peer *peer, const struct udg_outgoing *message)
{
	const bool is_reliable = message->flags & UDG_SEND_RELIABLE;
	const struct list *queue =
		peer->streams.out ? queue_for(peer->streams.out, is_reliable) : NULL;
	struct outbound *last;

	if (!queue || list_is_empty(queue))
		return NULL;
	last = container_of(queue->prev, struct outbound, link);
	return last->capacity && last->peer == message->peer ? last : NULL;
}

/* A message is worth packing if at least two of its size would share a packet. */
static uint32_t packing_limit(const struct outbox *outbox, const struct peer *peer,
			      bool is_reliable)
{
	const uint32_t half = outbound_room(outbox->pool.peers, peer, is_reliable) / 2;

	return MIN(half - WIRE_PACKED_PREFIX_SIZE, peer->max_message_size);
}

static int enqueue(struct outbox *outbox, struct peer *peer, const struct udg_outgoing *message,
		   uint32_t length, enum outbound_storage storage, bool packs)
{
	const bool is_reliable = message->flags & UDG_SEND_RELIABLE;
	struct outflow *flow = peer->streams.out;
	struct outbound *outbound;

	if (!admit(outbox, peer, length))
		return -EAGAIN;
	outbound =
		packs ? outbound_create_bundle(&outbox->pool, message->peer, is_reliable,
					       outbound_room(outbox->pool.peers, peer, is_reliable))
		      : outbound_create(&outbox->pool, message, length, storage);
	if (!outbound)
		return -EAGAIN;
	if (!flow && !(flow = flow_create(outbox, peer))) {
		outbound_discard(outbound);
		return -EAGAIN;
	}
	if (packs)
		bundle_add(outbound, message, length);
	list_append(queue_for(flow, is_reliable), &outbound->link);
	flow->backlog += outbound->footprint;
	flow->count++;
	flow_review(outbox, flow);
	return 0;
}

/* One packet to a peer that is ready: like a plain datagram, it goes in the ring or is refused. */
static int send_at_once(struct outbox *outbox, struct peer *peer,
			const struct udg_outgoing *message, uint32_t length,
			enum outbound_storage storage)
{
	struct tx_ring *ring = outbox->pool.peers->ring;
	struct outbound *outbound;

	if (outbox_has_unreliable(peer))
		outbox_pump(outbox);
	if (ring->stopped || !tx_room_for_data(ring) || outbox_has_unreliable(peer)) {
		tx_ring_stop(ring);
		return -EAGAIN;
	}
	outbound = outbound_create(&outbox->pool, message, length,
				   storage == OUTBOUND_LENT ? OUTBOUND_LENT : OUTBOUND_FLEETING);
	if (!outbound)
		return -EAGAIN;
	outbound_plan(outbound, peer);
	outbound_emit(outbound, peer, 0, NULL);
	outbound_release(outbound, 0);
	return 0;
}

int outbox_accept(struct outbox *outbox, struct peer *peer, const struct udg_outgoing *message,
		  uint32_t length)
{
	const bool is_reliable = message->flags & UDG_SEND_RELIABLE;
	const bool lends = message->flags & UDG_SEND_ZERO_COPY && length >= outbox->zero_copy_min;
	const enum outbound_storage storage = lends ? OUTBOUND_LENT : OUTBOUND_COPIED;
	struct outbound *bundle;

	if (!peer->mtu)
		return enqueue(outbox, peer, message, length, storage, false);
	if (!outbox->coalesces || lends || length > packing_limit(outbox, peer, is_reliable)) {
		if (is_reliable || length > outbound_room(outbox->pool.peers, peer, false))
			return enqueue(outbox, peer, message, length, storage, false);
		return send_at_once(outbox, peer, message, length, storage);
	}
	bundle = open_bundle(peer, message);
	if (!bundle || !bundle_has_room(bundle, length))
		return enqueue(outbox, peer, message, length, storage, true);
	bundle_add(bundle, message, length);
	return 0;
}

/* Returns how many of `count`, which have room, were like the first. */
NOINLINE static size_t pack_run(uint8_t *out, const struct udg_outgoing *message, size_t count,
				struct outgoing_shape shape)
{
	size_t left = count;

	for (; left && outgoing_has_shape(message, shape); left--, message++) {
		const void *const data = message->data;

		out = copy_bytes(wire_put16(out, (uint16_t)shape.length), data, shape.length);
	}
	return count - left;
}

size_t outbox_pack(struct outbox *outbox, struct peer *peer, const struct udg_outgoing *messages,
		   size_t count)
{
	const struct outgoing_shape shape = outgoing_shape(messages);
	const size_t stride = WIRE_PACKED_PREFIX_SIZE + shape.length;
	struct outbound *bundle = open_bundle(peer, messages);
	size_t packed;

	if (!bundle || bundle->receipts || messages->iov_count ||
	    messages->flags & ~(uint32_t)(UDG_SEND_MORE | UDG_SEND_RELIABLE) ||
	    shape.length > packing_limit(outbox, peer, bundle->is_reliable))
		return 0;
	packed = pack_run(bundle->bytes + bundle->length, messages,
			  MIN(count, (bundle->capacity - bundle->length) / stride), shape);
	bundle->length += (uint32_t)(packed * stride);
	bundle->count += (uint32_t)packed;
	return packed;
}

/* ---- Feeding the ring ------------------------------------------------------------------- */

static uint32_t send_unreliable(struct outflow *flow, uint32_t limit)
{
	uint32_t sent = 0;

	for (struct outbound *outbound;
	     sent < limit && (outbound = outflow_first(&flow->unreliable));) {
		if (!outbound_plan(outbound, flow->peer)) {
			outflow_release(flow, outbound, -EMSGSIZE);
			continue;
		}
		outbound_emit(outbound, flow->peer, outbound->emitted++, NULL);
		sent++;
		if (outbound->emitted == outbound->packets)
			outflow_release(flow, outbound, 0);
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

void outbox_pump(struct outbox *outbox)
{
	struct peers *peers = outbox->pool.peers;
	uint32_t room = share_of_ring(peers->ring);

	while (room && outbox_has_work(outbox)) {
		struct outflow *flow =
			container_of(list_pop(&outbox->runnable), struct outflow, runnable);
		const uint32_t share = MIN(room, PACKETS_PER_TURN);
		uint32_t sent = 0;

		/* The two kinds take turns to go first, so that neither starves the other. */
		if (flow->peer->mtu) {
			contact_note_use(peers, flow->peer);
			flow->reliable_first = !flow->reliable_first;
			sent = flow->reliable_first ? reliable_tx_send(flow, share) : 0;
			sent += send_unreliable(flow, share - sent);
			sent += reliable_tx_send(flow, share - sent);
		}
		room -= sent;
		flow_review(outbox, flow);
	}
}

void outbox_take_ack(struct outbox *outbox, struct peer *peer, const struct wire_ack *ack)
{
	struct udg_stats *stats = &outbox->pool.peers->context->stats;
	struct outflow *flow = peer->streams.out;
	bool is_true;

	if (!ack->stream || ack->stream != peer->streams.tx_stream) {
		stats->rx_stale++;
		return;
	}
	is_true = flow ? reliable_tx_take_ack(flow, ack)
		       : !wire_is_newer(ack->next, peer->streams.tx_next);
	if (!is_true) {
		stats->rx_malformed++;
		return;
	}
	contact_acknowledged(peer);
	if (flow)
		flow_review(outbox, flow);
}

void outbox_run_timers(struct outbox *outbox)
{
	const uint64_t now_ns = outbox->pool.peers->context->now_ns;

	for (struct timer *timer; (timer = timers_take_due(&outbox->timers, now_ns));) {
		struct outflow *flow = container_of(timer, struct outflow, window.timer);

		/* Keep the peer's clock running even if nothing can be sent to it. */
		contact_note_use(outbox->pool.peers, flow->peer);
		reliable_tx_timeout(flow);
		flow_review(outbox, flow);
	}
}

/* ---- News of peers ---------------------------------------------------------------------- */

void outbox_peer_reachable(struct outbox *outbox, struct peer *peer)
{
	if (peer->streams.out)
		flow_review(outbox, peer->streams.out);
}

void outbox_peer_lost(struct outbox *outbox, struct peer *peer, int error)
{
	struct outflow *flow = peer->streams.out;

	peer->streams.tx_stream = 0;
	if (!flow)
		return;
	reliable_tx_abort(flow, error);
	if (!peer->mtu && error != -ECONNRESET)
		outflow_release_all(flow, &flow->unreliable, error);
	flow_review(outbox, flow);
}

/* `from` has no stream: it never knew who it was talking to, or has just found that it was wrong.
 */
void outbox_peer_merged(struct outbox *outbox, struct peer *from, struct peer *to)
{
	struct outflow *flow = from->streams.out;
	struct outflow *kept = to->streams.out;

	if (!flow)
		return;
	if (kept) {
		list_splice(&kept->unreliable, &flow->unreliable);
		list_splice(&kept->unsent, &flow->unsent);
		kept->backlog += flow->backlog;
		kept->count += flow->count;
		outbox->pool.peers->context->writable_due |= flow->refused;
		flow->count = 0;
		flow_review(outbox, flow);
	} else {
		from->streams.out = NULL;
		to->streams.out = flow;
		flow->peer = to;
		reliable_tx_init(flow);
	}
	flow_review(outbox, to->streams.out);
}
