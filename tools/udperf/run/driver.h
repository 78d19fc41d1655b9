/*
 * Gives an endpoint its turns, by busy polling or from an event loop, and times the library's
 * calls. It also keeps the time for its caller, who then need not read the clock.
 */
#ifndef UDPERF_RUN_DRIVER_H
#define UDPERF_RUN_DRIVER_H

#include <ev.h>

#include "tools/udperf/support/util.h"

#define NO_WAIT 0

/* No turn waits for longer, so a caller sees in good time what other threads have asked of it. */
#define DRIVER_WAIT_MAX (10 * MILLISECOND)

struct driver {
	struct udg_endpoint *endpoint;
	uint64_t now_ns;
	uint64_t max_block_ns;
	bool punctual; /* read the clock at every poll */
	bool resting;  /* nothing is being measured: sleep when idle */

	/* Busy polling. */
	unsigned idle_polls;
	bool armed;		  /* the endpoint's descriptor will tell of new work */
	uint64_t window_start_ns; /* how much of this window did others have our CPU? */
	uint64_t displaced_ns;
	uint64_t crowded_until_ns;

	/* The event loop, if there is one. */
	struct ev_loop *loop;
	ev_timer alarm;
};

/* For a zeroed driver that is to sleep in an event loop. Give `loop` to the endpoint. */
bool driver_add_loop(struct driver *driver);
void driver_close(struct driver *driver);

/* One turn. If there is nothing to do it may wait, until `wake_ns` at the latest. */
void driver_turn(struct driver *driver, uint64_t wake_ns);

/* Reads the clock after work of the caller's own. */
static inline void driver_sync(struct driver *driver)
{
	driver->now_ns = monotonic_ns();
}

/* Reads the clock after a call into the library. */
static inline void driver_lap(struct driver *driver)
{
	const uint64_t before_ns = driver->now_ns;

	driver_sync(driver);
	driver->max_block_ns = larger(driver->max_block_ns, driver->now_ns - before_ns);
}

#endif
