/* The poller's times: CLOCK_MONOTONIC, in nanoseconds. */
#ifndef UDGRAM_POLLER_TIME_NS_H
#define UDGRAM_POLLER_TIME_NS_H

#include <stdint.h>
#include <time.h>

#define POLLER_NS_PER_S UINT64_C(1000000000)

static inline uint64_t monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * POLLER_NS_PER_S + (uint64_t)now.tv_nsec;
}

static inline uint64_t ns_until(uint64_t then_ns, uint64_t now_ns)
{
	return then_ns > now_ns ? then_ns - now_ns : 0;
}

static inline struct timespec timespec_from_ns(uint64_t ns)
{
	return (struct timespec){ .tv_sec = (time_t)(ns / POLLER_NS_PER_S),
				  .tv_nsec = (long)(ns % POLLER_NS_PER_S) };
}

#endif
