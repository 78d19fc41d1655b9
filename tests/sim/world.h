/*
 * Virtual time, timers and chance. Everything that happens in a simulation is a timer that fires,
 * and every choice comes from one generator, so a seed replays a run exactly.
 */
#ifndef UDGRAM_TESTS_SIM_WORLD_H
#define UDGRAM_TESTS_SIM_WORLD_H

#include <stdbool.h>

#include "transport/support/clock.h"
#include "transport/support/util.h"

struct sim_timer {
	void (*fire)(struct sim_timer *timer);
	uint64_t at_ns;
	uint64_t order;	   /* timers that are due together fire as they were started */
	uint32_t position; /* in the heap, from 1; zero while stopped */
};

/* Which of a real process's threads the code that is running stands for. */
enum thread {
	THREAD_LOOP,
	THREAD_HELPER,
	THREAD_ANY /* opening and closing, which may block */
};

struct world {
	uint64_t now_ns;
	enum thread thread;
	/* These two outlive a run. */
	bool tracing;
	void (*on_failure)(const char *message); /* must not return; by default, abort() */
};

extern struct world world;

void world_begin(uint64_t seed);
void world_end(void);

/* Zeroed memory that lasts until world_end(), so that a stale handle can still be recognised. */
void *world_alloc(size_t bytes);

/* Fires the next timer due by `limit_ns`. If there is none, moves time there and returns false. */
bool world_step(uint64_t limit_ns);
void world_run_for(uint64_t duration_ns);

/* Runs until `condition` holds, and fails if that takes more than `duration_ns`. */
#define RUN_UNTIL(condition, duration_ns)                                                          \
	for (const uint64_t limit_ = world.now_ns + (duration_ns); !(condition);)                  \
	REQUIRE(world_step(limit_), "%s:%d: timed out waiting for %s", __FILE__, __LINE__,         \
		#condition)

void sim_timer_start(struct sim_timer *timer, uint64_t at_ns);
/* The same, unless it is already due sooner. */
void sim_timer_hasten(struct sim_timer *timer, uint64_t at_ns);
void sim_timer_stop(struct sim_timer *timer);

static inline bool sim_timer_is_running(const struct sim_timer *timer)
{
	return timer->position != 0;
}

uint64_t random_bits(void);
/* Both ends are included. */
uint32_t random_in(uint32_t low, uint32_t high);
/* Each order of magnitude between the ends is about as likely as any other. */
uint64_t random_scale(uint64_t low, uint64_t high);
bool chance(uint32_t percent);

void world_trace(uint32_t machine, char kind, uint32_t network, const char *format, ...)
	PRINTF_LIKE(4, 5);
_Noreturn void world_fail(const char *format, ...) PRINTF_LIKE(1, 2);

#define TRACE(machine, ...)                                                                        \
	(world.tracing                                                                             \
		 ? world_trace((machine)->index, (machine)->kind == FABRIC_SOCKETS ? 'u' : 'v',    \
			       (machine)->network, __VA_ARGS__)                                    \
		 : (void)0)
#define REQUIRE(condition, ...) ((condition) ? (void)0 : world_fail(__VA_ARGS__))

#endif
