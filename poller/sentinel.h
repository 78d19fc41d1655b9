/*
 * A thread that sleeps on descriptors for a busy-polling loop, and raises a flag in memory when
 * one is readable. The loop then needs no system call to learn that they are quiet.
 */
#ifndef UDGRAM_POLLER_SENTINEL_H
#define UDGRAM_POLLER_SENTINEL_H

#include <pthread.h>
#include <stdatomic.h>

#include "poller/epoll_set.h"

struct sentinel {
	atomic_bool alerted;
	struct epoll_set set; /* each source reports once, until sentinel_resume() */
	int stop_fd;
	pthread_t thread;
};

/* Returns NULL if it cannot. */
struct sentinel *sentinel_create(void);

/* These two ignore NULL. The second is for a forked child, which does not have the thread. */
void sentinel_destroy(struct sentinel *sentinel);
void sentinel_abandon(struct sentinel *sentinel);

static inline bool sentinel_is_alerted(const struct sentinel *sentinel)
{
	return atomic_load_explicit(&sentinel->alerted, memory_order_relaxed);
}

/* Lowers the flag. It goes up again for a descriptor that is still readable. */
void sentinel_resume(struct sentinel *sentinel);

#endif
