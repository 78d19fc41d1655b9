/*
 * Leaving a queue behind. What was posted to it ends as unknown. The old QP is destroyed off the
 * loop, which can take a minute, and until then nothing that the hardware could still read is
 * reused: not its bank, its address handles, nor lent memory. If the QP refuses both RESET and
 * destruction, all of that is leaked.
 */
#ifndef UDGRAM_RAIL_PARKING_H
#define UDGRAM_RAIL_PARKING_H

#include "transport/rail/tx_ring.h"

/* After a reset of a drained QP, which keeps its store. */
void tx_ring_reset(struct tx_ring *ring);

/*
 * Parks the current store with `queue`, or with the whole device, shut down, if that is NULL.
 * The ring is paused, and has given back what it had not posted.
 */
void tx_ring_park(struct tx_ring *ring, struct parked_queue *queue);

/* Forgets every registration that a send has pinned, because the pool is about to go. */
void tx_ring_drop_pins(struct tx_ring *ring);

/* The store has been parked. Gives the sends from lent memory their outcomes, with `error`. */
void tx_ring_settle_lent(struct tx_ring *ring, int error);

#endif
