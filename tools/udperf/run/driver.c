#include "tools/udperf/run/driver.h"

#include <poll.h>

#define POLLS_PER_CLOCK_READ 32

/*
 * Spinning on a CPU that others want may starve the very peer that we wait for. So a poller that
 * is kept off its CPU for a quarter of a window sleeps when idle, and tries again later.
 */
#define DISPLACED_MIN MILLISECOND
#define CROWD_WINDOW (40 * MILLISECOND)
#define CROWD_RESPITE (250 * MILLISECOND)

static void on_alarm(struct ev_loop *loop, ev_timer *alarm, int events)
{
	(void)loop;
	(void)alarm;
	(void)events;
}

static void invoke_timed(struct ev_loop *loop)
{
	struct driver *driver = ev_userdata(loop);

	if (ev_pending_count(loop) == 0)
		return;
	driver_sync(driver);
	ev_invoke_pending(loop);
	driver_lap(driver);
}

bool driver_add_loop(struct driver *driver)
{
	driver->loop = ev_loop_new(EVFLAG_AUTO);
	if (!driver->loop)
		return false;
	ev_set_userdata(driver->loop, driver);
	ev_set_invoke_pending_cb(driver->loop, invoke_timed);
	ev_init(&driver->alarm, on_alarm);
	return true;
}

void driver_close(struct driver *driver)
{
	if (driver->loop)
		ev_loop_destroy(driver->loop);
	driver->loop = NULL;
}

static void turn_loop(struct driver *driver, uint64_t wait_ns)
{
	if (wait_ns > 0) {
		ev_now_update(driver->loop);
		ev_timer_set(&driver->alarm, to_seconds(wait_ns), 0);
		ev_timer_start(driver->loop, &driver->alarm);
	}
	ev_run(driver->loop, wait_ns > 0 ? EVRUN_ONCE : EVRUN_NOWAIT);
	ev_timer_stop(driver->loop, &driver->alarm);
	driver_sync(driver);
}

/* The wait is outside the library's call, so that it does not count as a blocked loop. */
static void turn_sleeping(struct driver *driver, uint64_t wait_ns)
{
	if (driver->armed) {
		struct pollfd watched = { udg_fd(driver->endpoint), POLLIN, 0 };

		ppoll(&watched, 1, &(struct timespec){ 0, (long)wait_ns }, NULL);
		driver_sync(driver);
	}
	driver->armed = udg_process(driver->endpoint, 0) == 0;
	driver_lap(driver);
}

static void note_displacement(struct driver *driver, uint64_t gap_ns)
{
	if (driver->now_ns - driver->window_start_ns > CROWD_WINDOW) {
		driver->window_start_ns = driver->now_ns;
		driver->displaced_ns = 0;
		return;
	}
	driver->displaced_ns += gap_ns;
	if (driver->displaced_ns >= CROWD_WINDOW / 4)
		driver->crowded_until_ns = driver->now_ns + CROWD_RESPITE;
}

static void turn_polling(struct driver *driver, bool may_wait)
{
	const uint64_t before_ns = driver->now_ns;
	const bool was_idle = driver->idle_polls > 0;
	const bool idle = udg_poll(driver->endpoint) == 0 && may_wait;

	driver->armed = false;
	if (idle && !driver->punctual && ++driver->idle_polls < POLLS_PER_CLOCK_READ)
		return;
	driver->idle_polls = 0;
	driver_lap(driver);
	if ((idle || was_idle) && driver->now_ns - before_ns >= DISPLACED_MIN)
		note_displacement(driver, driver->now_ns - before_ns);
}

void driver_turn(struct driver *driver, uint64_t wake_ns)
{
	const uint64_t wait_ns = smaller(excess(wake_ns, driver->now_ns), DRIVER_WAIT_MAX);

	if (driver->loop)
		turn_loop(driver, wait_ns);
	else if (wait_ns > 0 && (driver->resting || driver->now_ns < driver->crowded_until_ns))
		turn_sleeping(driver, wait_ns);
	else
		turn_polling(driver, wait_ns > 0);
}
