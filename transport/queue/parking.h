/*
 * Leaving a queue behind. What was posted to it ends as unknown; what was not moves on to the
 * next. The old QP is destroyed off the loop, which can take a minute, and until then nothing
 * that the hardware could still read is reused: not its bank, its paths, nor lent memory.
 */
#ifndef UDGRAM_QUEUE_PARKING_H
#define UDGRAM_QUEUE_PARKING_H

#include "transport/queue/tx_ring.h"

/* After a reset of a drained QP, which keeps its store. */
void tx_ring_reset(struct tx_ring *ring);

/* Parks the current store with `queue`, or with the whole device, shut down, if that is NULL. */
void tx_ring_park(struct tx_ring *ring, struct parked_queue *queue);

/* Carries the unposted sends from the parked store over to `store`, which it takes. */
void tx_ring_move(struct tx_ring *ring, struct tx_store *store);

/* Forgets every registration that a send has pinned, because the pool is about to go. */
void tx_ring_drop_pins(struct tx_ring *ring);

/* The store has been parked and lent memory made safe. Gives every send left an outcome. */
void tx_ring_fini(struct tx_ring *ring);

#endif
