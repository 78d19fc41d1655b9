/*
 * Keeps slow callbacks from hiding a stall. Callbacks are made in slices, and the clock is read
 * between two slices. Their size follows the application's speed, so a fast one pays for one
 * reading in many messages, and a slow one is interrupted after each.
 */
#ifndef UDGRAM_CONTEXT_SLICE_H
#define UDGRAM_CONTEXT_SLICE_H

#include "transport/support/clock.h"
#include "transport/support/util.h"

struct slice {
	uint32_t left; /* messages or outcomes that may yet be delivered in this slice */
	uint32_t size;
	uint32_t max_size;
	uint64_t limit_ns; /* how long a slice should take */
	uint64_t began_ns;
	uint64_t attended_ns; /* when the turn began, or `attend` was last called */
	struct clock clock;
	/* Called between two slices, whenever `limit_ns` has passed. */
	void (*attend)(struct slice *slice, uint64_t now_ns);
};

static inline void slice_begin_turn(struct slice *slice, uint64_t now_ns)
{
	slice->left = slice->size;
	slice->began_ns = now_ns;
	slice->attended_ns = now_ns;
}

void slice_end(struct slice *slice);

/* Call it after a callback that took `count` items, which is no more than `left`. */
static inline void slice_spend(struct slice *slice, uint32_t count)
{
	slice->left -= count;
	if (unlikely(slice->left == 0))
		slice_end(slice);
}

#endif
