/* The messages under way to one peer. It exists only while there are some. */
#ifndef UDGRAM_MESSAGE_TX_CHANNEL_H
#define UDGRAM_MESSAGE_TX_CHANNEL_H

#include "transport/message/congestion.h"
#include "transport/message/tx_message.h"

#define WINDOW_FIRST_CAPACITY 32u

enum segment_state {
	SEGMENT_IN_FLIGHT,
	SEGMENT_LOST,
	SEGMENT_ARRIVED
};

/* One packet of the reliable stream, from its first transmission until it is delivered. */
struct segment {
	struct tx_message *tx;
	uint64_t sent_ns;
	uint32_t index; /* within `tx` */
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
	uint64_t ring_end; /* the position in the ring that follows its latest packet */
	struct congestion_round round;
	struct timer timer;
};

struct tx_channel {
	struct peer *peer;
	struct tx_pool *pool;
	struct timers *timers;
	struct list runnable; /* on its rail's list, or among the held */
	struct list newcomer;
	uint64_t new_until_ns;	/* zero unless these are the first messages to a new name */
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

static inline struct tx_message *tx_channel_first(const struct list *list)
{
	return list_is_empty(list) ? NULL : container_of(list->next, struct tx_message, node);
}

/*
 * Writes one packet into the ring, which has room. One that was cut for a wider path is queued
 * instead, to be sent in pieces.
 */
static inline void tx_channel_emit(struct tx_channel *channel, struct tx_message *tx,
				   uint32_t index, const struct wire_reliable *reliable)
{
	struct tx_message *pieces;

	if (likely(tx_message_fits(tx, channel->peer))) {
		tx_message_emit(tx, channel->peer, index, reliable);
	} else if ((pieces = tx_message_wrap(tx, channel->peer, index, reliable))) {
		/* It must not be overtaken by the rest of an unreliable message. */
		list_append(reliable ? &channel->unreliable : &tx->node, &pieces->node);
		channel->backlog += pieces->footprint;
		channel->count++;
	}
}

/* Takes a message off the channel, for good. */
static inline void tx_channel_release(struct tx_channel *channel, struct tx_message *tx, int error)
{
	list_remove(&tx->node);
	channel->backlog -= tx->footprint;
	channel->count--;
	if (channel->refused && channel->backlog <= channel->wake_backlog) {
		channel->refused = false;
		channel->pool->peers->context->writable_due = true;
	}
	tx_message_release(tx, error);
}

static inline void tx_channel_release_all(struct tx_channel *channel, struct list *list, int error)
{
	for (struct tx_message *tx; (tx = tx_channel_first(list));)
		tx_channel_release(channel, tx, error);
}

#endif
