/*
 * Every send but the plain datagram: it admits messages within bounds, and feeds the ring from the
 * peers in turn, so that one that is slow or dead holds up no other.
 */
#ifndef UDGRAM_MESSAGE_OUTBOX_H
#define UDGRAM_MESSAGE_OUTBOX_H

#include "transport/message/outflow.h"

struct outbox {
	struct outbound_pool pool;
	struct list runnable; /* flows that have a packet to write */
	struct timers timers;
	uint32_t zero_copy_min;
	bool coalesces;
};

/* The message has been checked, and is `length` bytes in all. Returns zero or -EAGAIN. */
int outbox_accept(struct outbox *outbox, struct peer *peer, const struct udg_outgoing *message,
		  uint32_t length);

/*
 * The short cut for a burst of small messages: adds those that are like the first to the bundle
 * that is open for the peer. Returns how many.
 */
size_t outbox_pack(struct outbox *outbox, struct peer *peer, const struct udg_outgoing *messages,
		   size_t count);

/* Writes waiting packets into the ring, as far as their share of it goes. */
void outbox_pump(struct outbox *outbox);

void outbox_take_ack(struct outbox *outbox, struct peer *peer, const struct wire_ack *ack);
void outbox_run_timers(struct outbox *outbox);

void outbox_peer_reachable(struct outbox *outbox, struct peer *peer);
void outbox_peer_lost(struct outbox *outbox, struct peer *peer, int error);
void outbox_peer_merged(struct outbox *outbox, struct peer *from, struct peer *to);

static inline bool outbox_has_work(const struct outbox *outbox)
{
	return !list_is_empty(&outbox->runnable);
}

/* A datagram must not overtake these. */
static inline bool outbox_has_unreliable(const struct peer *peer)
{
	return peer->streams.out && !list_is_empty(&peer->streams.out->unreliable);
}

#endif
