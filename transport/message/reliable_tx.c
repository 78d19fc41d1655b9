#include "transport/message/reliable_tx.h"

#include <errno.h>

#include "transport/peer/contact.h"
#include "transport/peer/paths.h"

/* A packet is lost once this many later transmissions have overtaken it. */
#define REORDER_TOLERANCE 3u

/* A peer that answers greetings but none of our data, for this many peer timeouts, is given up. */
#define BLACK_HOLE_TIMEOUTS 4u

static struct context *context_of(const struct tx_channel *channel)
{
	return channel->pool->peers->context;
}

/* The peer has a path. */
static struct congestion *congestion_of(const struct tx_channel *channel)
{
	struct congestion *congestion = &channel->peer->path->congestion;

	if (unlikely(!congestion->window))
		congestion_init(congestion);
	return congestion;
}

static struct segment *segment_at(const struct window *window, uint32_t sequence)
{
	return &window->segments[sequence & (window->capacity - 1)];
}

static uint32_t span(const struct tx_channel *channel)
{
	return channel->peer->streams.tx_next - channel->window.oldest;
}

void reliable_tx_init(struct tx_channel *channel)
{
	channel->window = (struct window){
		.segments = channel->first_segments,
		.capacity = WINDOW_FIRST_CAPACITY,
		.oldest = channel->peer->streams.tx_next,
		.round.last_serial = channel->peer->streams.tx_serial + 1,
	};
	timer_init(&channel->window.timer);
}

void reliable_tx_fini(struct tx_channel *channel)
{
	timer_stop(channel->timers, &channel->window.timer);
	if (channel->window.segments != channel->first_segments)
		tx_pool_free(channel->pool, channel->window.segments);
}

void reliable_tx_abort(struct tx_channel *channel, int error)
{
	tx_channel_release_all(channel, &channel->unacknowledged, error);
	tx_channel_release_all(channel, &channel->unsent, error);
	channel->peer->streams.tx_stream = 0;
	reliable_tx_fini(channel);
	reliable_tx_init(channel);
}

static void restart_timer(struct tx_channel *channel)
{
	struct window *window = &channel->window;

	window->deadline_ns = context_now(context_of(channel)) +
			      congestion_timeout_ns(congestion_of(channel), window->timeouts);
	if (window->deadline_ns < window->timer.due_ns)
		timer_set(channel->timers, &window->timer, window->deadline_ns);
}

/* ---- Sending ---------------------------------------------------------------------------- */

static void start_stream(struct tx_channel *channel)
{
	struct peer_streams *streams = &channel->peer->streams;

	streams->tx_stream = peers_next_number(channel->pool->peers);
	streams->tx_next = 0;
	channel->window.oldest = 0;
	congestion_init(congestion_of(channel));
}

static void grow_window(struct tx_channel *channel)
{
	struct window *window = &channel->window;
	const uint32_t capacity = window->capacity * 2;
	struct segment *segments = heap_alloc(channel->pool->heap, capacity * sizeof(*segments));

	if (!segments)
		return;
	for (uint32_t sequence = window->oldest; sequence != channel->peer->streams.tx_next;
	     sequence++)
		segments[sequence & (capacity - 1)] = *segment_at(window, sequence);
	if (window->segments != channel->first_segments)
		tx_pool_free(channel->pool, window->segments);
	window->segments = segments;
	window->capacity = capacity;
}

static void set_state(struct window *window, struct segment *segment, enum segment_state state)
{
	window->in_flight -= segment->state == SEGMENT_IN_FLIGHT;
	window->lost -= segment->state == SEGMENT_LOST;
	segment->state = state;
	window->in_flight += state == SEGMENT_IN_FLIGHT;
	window->lost += state == SEGMENT_LOST;
}

static void transmit(struct tx_channel *channel, uint32_t sequence)
{
	struct segment *segment = segment_at(&channel->window, sequence);
	struct peer *peer = channel->peer;

	segment->serial = ++peer->streams.tx_serial;
	segment->sent_ns = context_now(context_of(channel));
	set_state(&channel->window, segment, SEGMENT_IN_FLIGHT);
	tx_channel_emit(channel, segment->tx, segment->index,
			&(struct wire_reliable){ .session = peer->remote_session,
						 .stream = peer->streams.tx_stream,
						 .sequence = sequence,
						 .serial = segment->serial });
	channel->window.ring_end = peer_ring(peer)->head;
}

static void retransmit(struct tx_channel *channel, uint32_t sequence)
{
	/* The receiver has part of a message that the path can no longer carry as it was cut. */
	if (!tx_message_plan(segment_at(&channel->window, sequence)->tx, channel->peer)) {
		reliable_tx_abort(channel, -EMSGSIZE);
		return;
	}
	channel->peer->tx_retransmits++;
	context_of(channel)->stats.tx_retransmits++;
	transmit(channel, sequence);
}

static void transmit_next(struct tx_channel *channel)
{
	struct tx_message *tx = tx_channel_first(&channel->unsent);
	struct window *window = &channel->window;
	uint32_t sequence;

	if (!tx_message_plan(tx, channel->peer)) {
		if (tx->emitted)
			reliable_tx_abort(channel, -EMSGSIZE);
		else
			tx_channel_release(channel, tx, -EMSGSIZE);
		return;
	}
	if (!channel->peer->streams.tx_stream)
		start_stream(channel);
	if (span(channel) == 0)
		restart_timer(channel);
	sequence = channel->peer->streams.tx_next++;
	*segment_at(window, sequence) =
		(struct segment){ .tx = tx, .index = tx->emitted++, .state = SEGMENT_ARRIVED };
	transmit(channel, sequence);
	if (tx->emitted == tx->packets) {
		list_remove(&tx->node);
		list_append(&channel->unacknowledged, &tx->node);
	}
	if (span(channel) == window->capacity && window->capacity < WIRE_WINDOW)
		grow_window(channel);
}

static bool has_credit(const struct tx_channel *channel)
{
	const struct peer_streams *streams = &channel->peer->streams;

	return !streams->tx_stream ||
	       channel->window.in_flight < congestion_limit(congestion_of(channel));
}

/*
 * Goes on with a run that transmit_next() has begun, without its checks. It stops short of the
 * run's last packet and the window's, which are for transmit_next(). Returns how many it sent.
 */
static uint32_t continue_run(struct tx_channel *channel, uint32_t limit)
{
	struct tx_message *tx = tx_channel_first(&channel->unsent);
	struct window *window = &channel->window;
	struct peer *peer = channel->peer;
	struct wire_reliable reliable = { peer->remote_session, peer->streams.tx_stream,
					  peer->streams.tx_next, peer->streams.tx_serial };
	struct segment segment = { .tx = tx, .state = SEGMENT_IN_FLIGHT };

	if (!tx || !tx->is_run || !tx->emitted || !has_credit(channel) ||
	    span(channel) == window->capacity)
		return 0;
	limit = MIN(limit, congestion_limit(congestion_of(channel)) - window->in_flight);
	limit = MIN(limit, MIN(tx->packets - tx->emitted, window->capacity - span(channel)) - 1);
	segment.sent_ns = context_now(context_of(channel));
	for (uint32_t i = 0; i < limit; i++, reliable.sequence++) {
		segment.index = tx->emitted++;
		segment.serial = ++reliable.serial;
		*segment_at(window, reliable.sequence) = segment;
		tx_message_emit(tx, peer, segment.index, &reliable);
	}
	peer->streams.tx_next = reliable.sequence;
	peer->streams.tx_serial = reliable.serial;
	window->in_flight += limit;
	window->ring_end = peer_ring(peer)->head;
	return limit;
}

bool reliable_tx_can_send(const struct tx_channel *channel)
{
	const struct window *window = &channel->window;

	return window->probe_due ||
	       (has_credit(channel) && (window->lost || (!list_is_empty(&channel->unsent) &&
							 span(channel) < window->capacity)));
}

uint32_t reliable_tx_send(struct tx_channel *channel, uint32_t limit)
{
	struct window *window = &channel->window;
	uint32_t cursor = window->oldest;
	uint32_t sent = 0;

	for (; sent < limit && reliable_tx_can_send(channel); sent++) {
		if (window->probe_due) {
			window->probe_due = false;
			restart_timer(channel);
			retransmit(channel, window->oldest);
		} else if (window->lost) {
			while (segment_at(window, cursor)->state != SEGMENT_LOST)
				cursor++;
			retransmit(channel, cursor);
		} else {
			transmit_next(channel);
			sent += continue_run(channel, limit - sent - 1);
		}
	}
	window->round.window_was_full |= !has_credit(channel);
	return sent;
}

/* Its message may also have packets in the ring of a rail that the peer has left. */
static bool is_in_our_queue(const struct tx_channel *channel)
{
	const struct tx_ring *ring = peer_ring(channel->peer);

	return segment_at(&channel->window, channel->window.oldest)->tx->in_ring &&
	       (ring->tail < MIN(channel->window.ring_end, ring->head) ||
		!list_is_empty(&channel->unreliable));
}

void reliable_tx_reroute(struct tx_channel *channel)
{
	channel->window.timeouts = 0;
	channel->window.ring_end = 0;
	channel->window.probe_due = span(channel) != 0;
}

/*
 * A timeout sends only the oldest packet again. Its acknowledgement carries the newest serial, and
 * so shows which of the others are lost; if the peer was merely slow, one packet was wasted.
 */
void reliable_tx_timeout(struct tx_channel *channel)
{
	struct peers *peers = channel->pool->peers;
	const uint64_t peer_timeout_ns = NS_PER_MS * peers->config.peer_timeout_ms;
	struct window *window = &channel->window;

	if (span(channel) == 0)
		return;
	if (peers->context->now_ns < window->deadline_ns) {
		timer_set(channel->timers, &window->timer, window->deadline_ns);
		return;
	}
	/* However long a recovery takes, the packet goes when it ends, and that restarts the timer.
	 */
	if (!channel->peer->mtu || !rail_is_working(channel->peer->path->rail)) {
		window->probe_due = true;
		return;
	}
	/* A packet that is still in our own queue says nothing about the peer. */
	if (!is_in_our_queue(channel)) {
		window->unacknowledged_ns +=
			congestion_timeout_ns(congestion_of(channel), window->timeouts);
		window->probe_due = true;
		if (++window->timeouts == 2)
			congestion_back_off(congestion_of(channel));
		if (window->timeouts >= 2)
			contact_suspect(peers, channel->peer);
	}
	if (window->unacknowledged_ns >= BLACK_HOLE_TIMEOUTS * peer_timeout_ns) {
		reliable_tx_abort(channel, -ETIMEDOUT);
		return;
	}
	if (window->unacknowledged_ns >= peer_timeout_ns && window->timeouts >= 2)
		peer_try_another_path(peers, channel->peer);
	restart_timer(channel);
}

/* ---- Acknowledgements ------------------------------------------------------------------- */

/* One past the last offset that the bitmap marks, or zero. */
static uint32_t bitmap_end(const struct wire_ack *ack)
{
	for (uint32_t byte = sizeof(ack->received); byte-- > 0;)
		if (ack->received[byte])
			return byte * 8 + 32 - (uint32_t)__builtin_clz(ack->received[byte]);
	return 0;
}

static void note_arrival(struct tx_channel *channel, struct segment *segment,
			 const struct wire_ack *ack)
{
	if (segment->state == SEGMENT_ARRIVED)
		return;
	if (segment->serial == ack->serial)
		congestion_sample_rtt(congestion_of(channel),
				      context_of(channel)->now_ns - segment->sent_ns);
	set_state(&channel->window, segment, SEGMENT_ARRIVED);
	channel->window.round.delivered++;
}

static void take_deliveries(struct tx_channel *channel, const struct wire_ack *ack)
{
	struct window *window = &channel->window;

	for (; window->oldest != ack->next; window->oldest++) {
		struct segment *segment = segment_at(window, window->oldest);
		struct tx_message *tx = segment->tx;

		note_arrival(channel, segment, ack);
		if (++tx->acknowledged == tx->packets)
			tx_channel_release(channel, tx, 0);
	}
}

static bool is_lost(const struct tx_channel *channel, const struct segment *segment,
		    const struct wire_ack *ack)
{
	const uint64_t rtt_ns = congestion_of(channel)->rtt_ns;

	if (segment->state != SEGMENT_IN_FLIGHT || !wire_is_newer(ack->serial, segment->serial))
		return false;
	return ack->serial - segment->serial >= REORDER_TOLERANCE ||
	       context_of(channel)->now_ns - segment->sent_ns > 2 * rtt_ns;
}

static void take_gaps(struct tx_channel *channel, const struct wire_ack *ack)
{
	struct window *window = &channel->window;

	for (uint32_t offset = 0; offset < span(channel); offset++) {
		struct segment *segment = segment_at(window, window->oldest + offset);

		if (wire_ack_has(ack, offset)) {
			note_arrival(channel, segment, ack);
		} else if (is_lost(channel, segment, ack)) {
			set_state(window, segment, SEGMENT_LOST);
			window->round.lost++;
		}
	}
}

bool reliable_tx_take_ack(struct tx_channel *channel, const struct wire_ack *ack)
{
	struct peer_streams *streams = &channel->peer->streams;
	struct window *window = &channel->window;
	const uint32_t marked = bitmap_end(ack);
	const uint32_t delivered = window->round.delivered;
	const uint32_t oldest = window->oldest;

	if (wire_is_newer(oldest, ack->next))
		return true; /* overtaken by a later one */
	if (ack->next - oldest > span(channel) || marked > streams->tx_next - ack->next ||
	    wire_is_newer(ack->serial, streams->tx_serial))
		return false;

	if (!channel->peer->path)
		return true; /* it is between paths, and will be asked again */
	congestion_of(channel)->granted_window = (uint16_t)MIN(MAX(ack->window, 1u), WIRE_WINDOW);
	/* A receiver that has no room grants one packet, and is waited for as long as it says so.
	 */
	if (ack->next != oldest || ack->window == 1)
		window->unacknowledged_ns = 0;
	take_deliveries(channel, ack);
	if (marked ||
	    (span(channel) && wire_is_newer(ack->serial, segment_at(window, ack->next)->serial)))
		take_gaps(channel, ack);
	if (window->oldest != oldest || window->round.delivered != delivered) {
		window->timeouts = 0;
		window->probe_due = false;
		restart_timer(channel);
	}
	if (!wire_is_newer(window->round.last_serial, ack->serial))
		congestion_end_round(congestion_of(channel), &window->round,
				     streams->tx_serial + 1);
	return true;
}
