/* The messages under way to one peer. It exists only while there are some. */
#ifndef UDGRAM_MESSAGE_OUTFLOW_H
#define UDGRAM_MESSAGE_OUTFLOW_H

#include "transport/message/congestion.h"
#include "transport/message/outbound.h"

#define WINDOW_FIRST_CAPACITY 32u

enum segment_state {
	SEGMENT_IN_FLIGHT,
	SEGMENT_LOST,
	SEGMENT_ARRIVED
};

/* One packet of the reliable stream, from its first transmission until it is delivered. */
struct segment {
	struct outbound *outbound;
	uint64_t sent_ns;
	uint32_t index; /* within `outbound` */
	uint32_t serial;
	enum segment_state state;
};

/* Sequences [oldest, streams.tx_next). It grows if the pool has room, and works if it has none. */
struct window {
	struct segment *segments;
	uint32_t capacity;
	uint32_t oldest;
	uint32_t in_flight;
	uint32_t lost;
	uint32_t timeouts; /* since the last progress */
	bool probe_due;
	uint64_t deadline_ns; /* the timer may be set earlier, which saves moving it at each ack */
	uint64_t unacknowledged_ns;
	struct congestion_round round;
	struct timer timer;
};

struct outflow {
	struct peer *peer;
	struct outbound_pool *pool;
	struct timers *timers;
	struct list runnable;
	struct list unreliable; /* the first may be partly in the ring */
	struct list unsent;	/* reliable; likewise */
	struct list unacknowledged;
	size_t backlog; /* the footprint of all three lists */
	uint32_t count;
	bool refused;	     /* a send was, for the size of the backlog ... */
	size_t wake_backlog; /* ... and is worth trying again at this */
	bool reliable_first;
	struct window window;
	struct segment first_segments[WINDOW_FIRST_CAPACITY];
};

static inline struct outbound *outflow_first(const struct list *list)
{
	return list_is_empty(list) ? NULL : container_of(list->next, struct outbound, link);
}

/* Takes a message off the flow, for good. */
static inline void outflow_release(struct outflow *flow, struct outbound *outbound, int error)
{
	list_remove(&outbound->link);
	flow->backlog -= outbound->footprint;
	flow->count--;
	if (flow->refused && flow->backlog <= flow->wake_backlog) {
		flow->refused = false;
		flow->pool->peers->context->writable_due = true;
	}
	outbound_release(outbound, error);
}

static inline void outflow_release_all(struct outflow *flow, struct list *list, int error)
{
	for (struct outbound *outbound; (outbound = outflow_first(list));)
		outflow_release(flow, outbound, error);
}

#endif
