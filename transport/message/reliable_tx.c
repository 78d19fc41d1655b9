#include "transport/message/reliable_tx.h"

#include <errno.h>

/* A packet is lost once this many later transmissions have overtaken it. */
#define REORDER_TOLERANCE 3u

/* A peer that answers greetings but none of our data, for this many peer timeouts, is given up. */
#define BLACK_HOLE_TIMEOUTS 4u

static struct context *context_of(const struct outflow *flow)
{
	return flow->pool->peers->context;
}

static struct segment *segment_at(const struct window *window, uint32_t sequence)
{
	return &window->segments[sequence & (window->capacity - 1)];
}

static uint32_t span(const struct outflow *flow)
{
	return flow->peer->streams.tx_next - flow->window.oldest;
}

void reliable_tx_init(struct outflow *flow)
{
	flow->window = (struct window){
		.segments = flow->first_segments,
		.capacity = WINDOW_FIRST_CAPACITY,
		.oldest = flow->peer->streams.tx_next,
		.round.last_serial = flow->peer->streams.tx_serial + 1,
	};
	timer_init(&flow->window.timer);
}

void reliable_tx_fini(struct outflow *flow)
{
	timer_stop(flow->timers, &flow->window.timer);
	if (flow->window.segments != flow->first_segments)
		outbound_pool_free(flow->pool, flow->window.segments);
}

void reliable_tx_abort(struct outflow *flow, int error)
{
	outflow_release_all(flow, &flow->unacknowledged, error);
	outflow_release_all(flow, &flow->unsent, error);
	flow->peer->streams.tx_stream = 0;
	reliable_tx_fini(flow);
	reliable_tx_init(flow);
}

static void restart_timer(struct outflow *flow)
{
	struct window *window = &flow->window;

	window->deadline_ns = context_now(context_of(flow)) +
			      congestion_timeout_ns(&flow->peer->streams, window->timeouts);
	if (window->deadline_ns < window->timer.due_ns)
		timer_set(flow->timers, &window->timer, window->deadline_ns);
}

/* ---- Sending ---------------------------------------------------------------------------- */

static void start_stream(struct outflow *flow)
{
	struct peer_streams *streams = &flow->peer->streams;

	streams->tx_stream = peers_next_number(flow->pool->peers);
	streams->tx_next = 0;
	flow->window.oldest = 0;
	congestion_init(streams);
}

static void grow_window(struct outflow *flow)
{
	struct window *window = &flow->window;
	const uint32_t capacity = window->capacity * 2;
	struct segment *segments = heap_alloc(flow->pool->heap, capacity * sizeof(*segments));

	if (!segments)
		return;
	for (uint32_t sequence = window->oldest; sequence != flow->peer->streams.tx_next;
	     sequence++)
		segments[sequence & (capacity - 1)] = *segment_at(window, sequence);
	if (window->segments != flow->first_segments)
		outbound_pool_free(flow->pool, window->segments);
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

static void transmit(struct outflow *flow, uint32_t sequence)
{
	struct segment *segment = segment_at(&flow->window, sequence);
	struct peer *peer = flow->peer;

	segment->serial = ++peer->streams.tx_serial;
	segment->sent_ns = context_now(context_of(flow));
	set_state(&flow->window, segment, SEGMENT_IN_FLIGHT);
	outbound_emit(segment->outbound, peer, segment->index,
		      &(struct wire_reliable){ .session = peer->remote_session,
					       .stream = peer->streams.tx_stream,
					       .sequence = sequence,
					       .serial = segment->serial });
}

static void retransmit(struct outflow *flow, uint32_t sequence)
{
	/* The receiver has part of a message that the path can no longer carry as it was cut. */
	if (!outbound_plan(segment_at(&flow->window, sequence)->outbound, flow->peer)) {
		reliable_tx_abort(flow, -EMSGSIZE);
		return;
	}
	flow->peer->tx_retransmits++;
	context_of(flow)->stats.tx_retransmits++;
	transmit(flow, sequence);
}

static void transmit_next(struct outflow *flow)
{
	struct outbound *outbound = outflow_first(&flow->unsent);
	struct window *window = &flow->window;
	uint32_t sequence;

	if (!outbound_plan(outbound, flow->peer)) {
		if (outbound->emitted)
			reliable_tx_abort(flow, -EMSGSIZE);
		else
			outflow_release(flow, outbound, -EMSGSIZE);
		return;
	}
	if (!flow->peer->streams.tx_stream)
		start_stream(flow);
	if (span(flow) == 0)
		restart_timer(flow);
	sequence = flow->peer->streams.tx_next++;
	*segment_at(window, sequence) = (struct segment){ .outbound = outbound,
							  .index = outbound->emitted++,
							  .state = SEGMENT_ARRIVED };
	transmit(flow, sequence);
	if (outbound->emitted == outbound->packets) {
		list_remove(&outbound->link);
		list_append(&flow->unacknowledged, &outbound->link);
	}
	if (span(flow) == window->capacity && window->capacity < WIRE_WINDOW)
		grow_window(flow);
}

static bool has_credit(const struct outflow *flow)
{
	const struct peer_streams *streams = &flow->peer->streams;

	return !streams->tx_stream || flow->window.in_flight < congestion_limit(streams);
}

bool reliable_tx_can_send(const struct outflow *flow)
{
	const struct window *window = &flow->window;

	return window->probe_due ||
	       (has_credit(flow) &&
		(window->lost || (!list_is_empty(&flow->unsent) && span(flow) < window->capacity)));
}

uint32_t reliable_tx_send(struct outflow *flow, uint32_t limit)
{
	struct window *window = &flow->window;
	uint32_t cursor = window->oldest;
	uint32_t sent = 0;

	for (; sent < limit && reliable_tx_can_send(flow); sent++) {
		if (window->probe_due) {
			window->probe_due = false;
			restart_timer(flow);
			retransmit(flow, window->oldest);
		} else if (window->lost) {
			while (segment_at(window, cursor)->state != SEGMENT_LOST)
				cursor++;
			retransmit(flow, cursor);
		} else {
			transmit_next(flow);
		}
	}
	window->round.window_was_full |= !has_credit(flow);
	return sent;
}

/*
 * A timeout sends only the oldest packet again. Its acknowledgement carries the newest serial, and
 * so shows which of the others are lost; if the peer was merely slow, one packet was wasted.
 */
void reliable_tx_timeout(struct outflow *flow)
{
	const struct peers *peers = flow->pool->peers;
	struct peer_streams *streams = &flow->peer->streams;
	struct window *window = &flow->window;

	if (span(flow) == 0)
		return;
	if (peers->context->now_ns < window->deadline_ns) {
		timer_set(flow->timers, &window->timer, window->deadline_ns);
		return;
	}
	/* However long a recovery takes, the packet goes when it ends, and that restarts the timer.
	 */
	if (!peers->context->healthy) {
		window->probe_due = true;
		return;
	}
	/* A packet that is still in our own queue says nothing about the peer. */
	if (!segment_at(window, window->oldest)->outbound->in_ring) {
		window->unacknowledged_ns += congestion_timeout_ns(streams, window->timeouts);
		window->probe_due = true;
		if (++window->timeouts == 2)
			congestion_back_off(streams);
	}
	if (window->unacknowledged_ns >=
	    NS_PER_MS * BLACK_HOLE_TIMEOUTS * peers->config.peer_timeout_ms)
		reliable_tx_abort(flow, -ETIMEDOUT);
	else
		restart_timer(flow);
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

static void note_arrival(struct outflow *flow, struct segment *segment, const struct wire_ack *ack)
{
	if (segment->state == SEGMENT_ARRIVED)
		return;
	if (segment->serial == ack->serial)
		congestion_sample_rtt(&flow->peer->streams,
				      context_of(flow)->now_ns - segment->sent_ns);
	set_state(&flow->window, segment, SEGMENT_ARRIVED);
	flow->window.round.delivered++;
}

static void take_deliveries(struct outflow *flow, const struct wire_ack *ack)
{
	struct window *window = &flow->window;

	for (; window->oldest != ack->next; window->oldest++) {
		struct segment *segment = segment_at(window, window->oldest);
		struct outbound *outbound = segment->outbound;

		note_arrival(flow, segment, ack);
		if (++outbound->acknowledged == outbound->packets)
			outflow_release(flow, outbound, 0);
	}
}

static bool is_lost(const struct outflow *flow, const struct segment *segment,
		    const struct wire_ack *ack)
{
	const uint64_t rtt_ns = flow->peer->streams.rtt_ns;

	if (segment->state != SEGMENT_IN_FLIGHT || !wire_is_newer(ack->serial, segment->serial))
		return false;
	return ack->serial - segment->serial >= REORDER_TOLERANCE ||
	       context_of(flow)->now_ns - segment->sent_ns > 2 * rtt_ns;
}

static void take_gaps(struct outflow *flow, const struct wire_ack *ack)
{
	struct window *window = &flow->window;

	for (uint32_t offset = 0; offset < span(flow); offset++) {
		struct segment *segment = segment_at(window, window->oldest + offset);

		if (wire_ack_has(ack, offset)) {
			note_arrival(flow, segment, ack);
		} else if (is_lost(flow, segment, ack)) {
			set_state(window, segment, SEGMENT_LOST);
			window->round.lost++;
		}
	}
}

bool reliable_tx_take_ack(struct outflow *flow, const struct wire_ack *ack)
{
	struct peer_streams *streams = &flow->peer->streams;
	struct window *window = &flow->window;
	const uint32_t marked = bitmap_end(ack);
	const uint32_t delivered = window->round.delivered;
	const uint32_t oldest = window->oldest;

	if (wire_is_newer(oldest, ack->next))
		return true; /* overtaken by a later one */
	if (ack->next - oldest > span(flow) || marked > streams->tx_next - ack->next ||
	    wire_is_newer(ack->serial, streams->tx_serial))
		return false;

	streams->granted_window = (uint16_t)MIN(MAX(ack->window, 1u), WIRE_WINDOW);
	window->unacknowledged_ns = 0;
	take_deliveries(flow, ack);
	if (marked ||
	    (span(flow) && wire_is_newer(ack->serial, segment_at(window, ack->next)->serial)))
		take_gaps(flow, ack);
	if (window->oldest != oldest || window->round.delivered != delivered) {
		window->timeouts = 0;
		window->probe_due = false;
		restart_timer(flow);
	}
	if (!wire_is_newer(window->round.last_serial, ack->serial))
		congestion_end_round(streams, &window->round);
	return true;
}
