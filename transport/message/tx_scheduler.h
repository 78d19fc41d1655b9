/*
 * Every send but the plain datagram: it admits messages within bounds, and feeds the ring from the
 * peers in turn, so that one that is slow or dead holds up no other.
 */
#ifndef UDGRAM_MESSAGE_TX_SCHEDULER_H
#define UDGRAM_MESSAGE_TX_SCHEDULER_H

#include "transport/message/tx_channel.h"

struct tx_scheduler {
	struct tx_pool pool;
	uint32_t busy_rails;		 /* a bit for each of these lists that may not be empty */
	struct list runnable[RAILS_MAX]; /* channels that have a packet to write to that rail */
	struct timers timers;
	struct list newcomers; /* channels that hold others back; the oldest is first */
	struct list held;
	uint32_t zero_copy_min;
	bool coalesces;
};

/* The message has been checked, and is `length` bytes in all. Returns zero or -EAGAIN. */
int tx_scheduler_accept(struct tx_scheduler *scheduler, struct peer *peer,
			const struct udg_outgoing *message, uint32_t length);

/*
 * The short cut for a burst of small messages: adds those that are like the first to the bundle
 * that is open for the peer. Returns how many.
 */
size_t tx_scheduler_pack(struct tx_scheduler *scheduler, struct peer *peer,
			 const struct udg_outgoing *messages, size_t count);

/*
 * The short cut for a burst of short reliable messages that are not packed, and whose outcomes are
 * only counted: takes those that are like the first as one tx_message. Returns how many.
 */
size_t tx_scheduler_accept_run(struct tx_scheduler *scheduler, struct peer *peer,
			       const struct udg_outgoing *messages, size_t count);

/* Puts a packet at the front of what waits for `peer`. It fails if `peer` is NULL. */
void tx_scheduler_take_back(struct tx_scheduler *scheduler, struct peer *peer,
			    const struct unsent_packet *packet);

/* Writes waiting packets into the ring, as far as their share of it goes. */
void tx_scheduler_pump(struct tx_scheduler *scheduler);

void tx_scheduler_take_ack(struct tx_scheduler *scheduler, struct peer *peer,
			   const struct wire_ack *ack);
void tx_scheduler_run_timers(struct tx_scheduler *scheduler);
uint64_t tx_scheduler_deadline_ns(const struct tx_scheduler *scheduler);

void tx_scheduler_peer_rerouted(struct tx_scheduler *scheduler, struct peer *peer,
				bool is_new_path);
void tx_scheduler_peer_lost(struct tx_scheduler *scheduler, struct peer *peer, int error);
void tx_scheduler_peer_merged(struct tx_scheduler *scheduler, struct peer *from, struct peer *to);

static inline bool tx_scheduler_has_work(const struct tx_scheduler *scheduler)
{
	return scheduler->busy_rails != 0;
}

/* A datagram must not overtake these. */
static inline bool tx_scheduler_has_unreliable(const struct peer *peer)
{
	return peer->streams.out && !list_is_empty(&peer->streams.out->unreliable);
}

#endif
