/* What is particular to one way of driving the poller, and mixing the ways. */
#include <errno.h>
#include <ev.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/base/poller_rig.h"
#include "tests/support/test.h"
#include "transport/support/clock.h"
#include "transport/support/util.h"

static int status_of_child(int (*body)(void))
{
	const pid_t child = fork();
	int status;

	if (child == 0)
		syscall(SYS_exit_group, body());
	CHECK_EQ(waitpid(child, &status, 0), child);
	return status;
}

TEST(a_blocking_call_on_an_idle_poller_waits_out_its_limit)
{
	const uint64_t limit_ns = rig_now_ns() + 10 * NS_PER_MS;

	rig_open(DRIVE_BLOCKING, 0);
	CHECK_EQ(poller_process(rig.poller, limit_ns), 0);
	CHECK_GE(rig_now_ns(), limit_ns);
	CHECK_EQ(rig.turns, 2);
	rig.finish = true;
	poller_kick(rig.poller);
	CHECK_EQ(poller_process(rig.poller, POLLER_NEVER), -ESHUTDOWN);
	rig_close();
}

static void on_alarm(int number)
{
	(void)number;
}

TEST(a_signal_ends_the_wait)
{
	const struct itimerval often = { { 0, 2000 }, { 0, 2000 } };

	rig_open(DRIVE_BLOCKING, 0);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm, .sa_flags = SA_RESTART },
		  NULL);
	setitimer(ITIMER_REAL, &often, NULL);
	CHECK_EQ(poller_process(rig.poller, POLLER_NEVER), 0);
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	rig_close();
}

TEST(the_descriptor_is_readable_exactly_when_a_turn_is_due)
{
	rig_open(DRIVE_BLOCKING, 0);
	rig_settle();
	CHECK(!rig_descriptor_is_readable());
	rig_complete(1);
	CHECK(rig_descriptor_is_readable());
	CHECK_EQ(poller_process(rig.poller, 0), 1);
	CHECK(rig_descriptor_is_readable());
	CHECK_EQ(poller_process(rig.poller, 0), 0);
	CHECK(!rig_descriptor_is_readable());
	poller_kick(rig.poller);
	CHECK(rig_descriptor_is_readable());
	rig_close();
}

TEST(the_ways_of_driving_can_be_mixed_at_random)
{
	uint32_t expected = 0;
	uint64_t seed = 1;

	rig_open(DRIVE_LIBEV, 0);
	for (int round = 0; round < 2000; round++) {
		const uint32_t count = (uint32_t)(random_next(&seed) % (2 * RIG_BUDGET));

		rig.drive = (enum drive)(random_next(&seed) % (DRIVE_SPINNING + 1));
		rig_step();
		rig_complete(count);
		expected += count;
		rig.drive = (enum drive)(random_next(&seed) % (DRIVE_SPINNING + 1));
		rig_await(&rig.handled, expected);
	}
	CHECK_EQ(rig.handled, expected);
	rig_close();
}

static void count_io(struct ev_loop *loop, ev_io *watcher, int events)
{
	(void)loop;
	(void)events;
	++*(uint32_t *)watcher->data;
}

static void count_idle(struct ev_loop *loop, ev_idle *watcher, int events)
{
	(void)loop;
	(void)events;
	++*(uint32_t *)watcher->data;
}

TEST(a_busy_poller_and_a_busy_application_take_turns)
{
	uint32_t calls = 0;
	ev_io io = { .cb = count_io, .priority = EV_MAXPRI, .data = &calls };
	ev_idle idle = { .cb = count_idle, .priority = EV_MINPRI, .data = &calls };

	rig_open(DRIVE_LIBEV, 0);
	rig_complete(UINT32_MAX);
	ev_io_set(&io, rig.fds[POLLER_SOURCE_WAKE], EV_WRITE); /* which it always is */
	ev_io_start(rig.loop, &io);
	rig_await(&rig.turns, 10);
	CHECK_EQ(calls, 10);
	ev_io_stop(rig.loop, &io);
	ev_idle_start(rig.loop, &idle);
	rig_await(&rig.turns, 20);
	CHECK_EQ(calls, 20);
	ev_idle_stop(rig.loop, &idle);
	rig_close();
}

static void dawdle_then_set_a_deadline(void)
{
	usleep(30000);
	rig.deadline_ns = rig_now_ns() + 20 * NS_PER_MS;
}

TEST(a_slow_callback_does_not_make_the_libev_timer_early)
{
	rig_open(DRIVE_LIBEV, 0);
	rig.in_next_turn = dawdle_then_set_a_deadline;
	rig_await(&rig.expiries, 1);
	CHECK_LE(rig.turns, 4);
	rig_close();
}

TEST(the_loop_lives_as_long_as_the_poller)
{
	rig_open(DRIVE_LIBEV, 0);
	for (enum poller_source source = 0; source < POLLER_SOURCE_COUNT; source++)
		CHECK_EQ(poller_watch(rig.poller, source, -1), 0);
	rig_settle();
	CHECK(ev_run(rig.loop, EVRUN_NOWAIT));
	rig.finish = true;
	poller_kick(rig.poller);
	CHECK(!ev_run(rig.loop, EVRUN_NOWAIT));
	rig_close();
}

/* The clock is let through, since not every machine can read it in user space. */
static int spin_with_system_calls_forbidden(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog filter = { ARRAY_SIZE(rules), rules };

	rig_open(DRIVE_SPINNING, 0);
	(void)poller_fd(rig.poller);
	rig_signal(POLLER_SOURCE_WAKE);
	rig_step();
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) < 0)
		return 2;
	for (uint32_t i = 0; i < 200; i++) {
		rig.queued = i % 2;
		poller_kick(rig.poller);
		rig_step();
	}
	return rig.handled == 100 && rig.arms == 0 ? 0 : 1;
}

TEST(busy_polling_makes_no_system_call_and_never_arms)
{
	CHECK_EQ(status_of_child(spin_with_system_calls_forbidden), 0);
}

TEST(busy_polling_still_hears_events_with_no_descriptor_to_spare)
{
	struct rlimit saved;

	rig_open(DRIVE_SPINNING, 0);
	getrlimit(RLIMIT_NOFILE, &saved);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ POLLER_SOURCE_COUNT, saved.rlim_max });
	rig_step();
	setrlimit(RLIMIT_NOFILE, &saved);
	rig_signal(POLLER_SOURCE_JOBS);
	rig_step();
	CHECK_EQ(rig.signals[POLLER_SOURCE_JOBS], 1);
	rig_close();
}

static int abandon_the_poller(void)
{
	poller_abandon(rig.poller);
	return 0;
}

TEST(a_child_that_abandons_the_poller_does_not_disturb_the_parent)
{
	rig_open(DRIVE_LIBEV, 0);
	(void)poller_fd(rig.poller);
	(void)poller_spin(rig.poller);
	CHECK_EQ(status_of_child(abandon_the_poller), 0);
	CHECK(rig_descriptor_is_readable());
	for (enum drive drive = 0; drive <= DRIVE_SPINNING; drive++) {
		rig.drive = drive;
		rig_settle();
		rig_signal(POLLER_SOURCE_JOBS);
		rig_await(&rig.signals[POLLER_SOURCE_JOBS], drive + 1);
	}
	rig_close();
}
