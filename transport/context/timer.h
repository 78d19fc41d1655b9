/* Deadlines in a pairing heap. The nodes are the caller's, so setting one cannot fail. */
#ifndef UDGRAM_CONTEXT_TIMER_H
#define UDGRAM_CONTEXT_TIMER_H

#include <stdbool.h>

#include "transport/support/clock.h"

struct timer {
	uint64_t due_ns; /* TIME_NEVER while it is stopped */
	struct timer *child;
	struct timer *next;
	struct timer *prev; /* the parent, for a first child */
};

struct timers {
	struct timer *root;
};

static inline void timer_init(struct timer *timer)
{
	*timer = (struct timer){ .due_ns = TIME_NEVER };
}

static inline bool timer_is_running(const struct timer *timer)
{
	return timer->due_ns != TIME_NEVER;
}

static inline uint64_t timers_next_ns(const struct timers *timers)
{
	return timers->root ? timers->root->due_ns : TIME_NEVER;
}

/* Both work whether or not the timer is running. */
void timer_set(struct timers *timers, struct timer *timer, uint64_t due_ns);
void timer_stop(struct timers *timers, struct timer *timer);

/* Stops and returns a timer that is due, or NULL. */
struct timer *timers_take_due(struct timers *timers, uint64_t now_ns);

#endif
