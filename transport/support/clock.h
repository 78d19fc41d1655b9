/* Time, in nanoseconds. Everything reads it through a struct clock, so tests can supply it. */
#ifndef UDGRAM_SUPPORT_CLOCK_H
#define UDGRAM_SUPPORT_CLOCK_H

#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)
#define TIME_NEVER UINT64_MAX

struct clock {
	const uint64_t *virtual_ns; /* NULL for CLOCK_MONOTONIC */
};

static inline uint64_t clock_now(struct clock clock)
{
	struct timespec now;

	if (clock.virtual_ns)
		return *clock.virtual_ns;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

#endif
