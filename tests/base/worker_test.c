#include "transport/support/worker.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "tests/base/census.h"
#include "tests/support/test.h"

#define LONG_MS 30000

struct probe {
	struct job job;
	bool blocks; /* until the gate opens */
	bool ran;
	bool signals_blocked;
	bool abandoned;
	int done_calls;
	int running_at_done;
	pthread_t done_thread;
	struct probe *follower; /* submitted from done() */
};

static struct worker *worker;
static struct probe probes[64];
static atomic_bool gate_open;
static atomic_int running;
static atomic_int done_count;

static void probe_run(struct job *job)
{
	struct probe *probe = container_of(job, struct probe, job);
	sigset_t mask;

	running++;
	pthread_sigmask(SIG_SETMASK, NULL, &mask);
	probe->signals_blocked = sigismember(&mask, SIGINT) && sigismember(&mask, SIGALRM);
	for (int waits = 0; probe->blocks && !gate_open && keep_waiting(&waits);)
		continue;
	probe->ran = true;
	running--;
}

static void probe_done(struct job *job, bool abandoned)
{
	struct probe *probe = container_of(job, struct probe, job);

	probe->done_calls++;
	probe->abandoned = abandoned;
	probe->running_at_done = running;
	probe->done_thread = pthread_self();
	if (probe->follower)
		worker_submit(worker, &probe->follower->job);
	done_count++;
}

static void start(enum worker_mode mode)
{
	memset(probes, 0, sizeof(probes));
	for (size_t i = 0; i < ARRAY_SIZE(probes); i++)
		probes[i].job = (struct job){ .run = probe_run, .done = probe_done };
	gate_open = false;
	done_count = 0;
	CHECK_EQ(worker_create(mode, &worker, NULL), 0);
}

static void submit(size_t index, enum job_lane lane, bool blocks)
{
	probes[index].job.lane = lane;
	probes[index].blocks = blocks;
	worker_submit(worker, &probes[index].job);
}

static bool has_results(int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = worker_fd(worker), .events = POLLIN }, 1, timeout_ms) >
	       0;
}

static void collect(int count)
{
	while (done_count < count) {
		CHECK(has_results(LONG_MS));
		worker_collect(worker);
	}
}

static void await(const atomic_int *counter, int count)
{
	for (int waits = 0; *counter < count;)
		CHECK(keep_waiting(&waits));
}

TEST(jobs_run_with_signals_blocked_and_end_once_on_the_loop)
{
	start(WORKER_THREADS);
	for (size_t i = 0; i < ARRAY_SIZE(probes); i++)
		submit(i, (enum job_lane)(i % JOB_LANE_COUNT), false);
	collect(ARRAY_SIZE(probes));
	CHECK(!has_results(0));
	worker_close(worker, worker_deadline_ns(LONG_MS));
	for (size_t i = 0; i < ARRAY_SIZE(probes); i++) {
		CHECK(probes[i].ran && probes[i].signals_blocked && !probes[i].abandoned);
		CHECK(pthread_equal(probes[i].done_thread, pthread_self()));
		CHECK_EQ(probes[i].done_calls, 1);
	}
}

TEST(blocked_teardowns_delay_no_other_lane_and_take_few_threads)
{
	start(WORKER_THREADS);
	for (size_t i = 0; i < 40; i++)
		submit(i, JOB_LANE_TEARDOWN, true);
	await(&running, 4);
	submit(40, JOB_LANE_LOOKUP, false);
	collect(1);
	CHECK_EQ(probes[40].done_calls, 1);
	CHECK_LE(census_threads(), 8);
	gate_open = true;
	collect(41);
	worker_close(worker, worker_deadline_ns(LONG_MS));
}

TEST(a_close_in_time_leaves_no_thread_or_descriptor)
{
	const int descriptors = census_descriptors();

	start(WORKER_THREADS);
	for (size_t i = 0; i < 16; i++)
		submit(i, (enum job_lane)(i % JOB_LANE_COUNT), false);
	worker_close(worker, worker_deadline_ns(LONG_MS));
	CHECK_EQ(done_count, 16);
	CHECK_EQ(census_descriptors(), descriptors);
	CHECK(census_threads_reach(0));
}

TEST(a_close_does_not_wait_for_a_stuck_job_and_the_threads_clean_up)
{
	const int descriptors = census_descriptors();

	start(WORKER_THREADS);
	probes[0].follower = &probes[21];
	for (size_t i = 0; i < 20; i++)
		submit(i, JOB_LANE_TEARDOWN, true);
	submit(20, JOB_LANE_LOOKUP, false);
	worker_close(worker, worker_deadline_ns(1));
	CHECK_EQ(done_count, 0);
	gate_open = true;
	await(&done_count, 22);
	for (size_t i = 0; i < 22; i++) {
		CHECK(probes[i].abandoned && (probes[i].ran || i == 20));
		CHECK_EQ(probes[i].done_calls, 1);
		CHECK_EQ(probes[i].running_at_done, 0);
	}
	CHECK(census_threads_reach(0));
	CHECK_EQ(census_descriptors(), descriptors);
}

TEST(await_ends_its_own_job_only_and_leaves_the_descriptor_right)
{
	start(WORKER_THREADS);
	submit(0, JOB_LANE_DEVICE, false);
	CHECK(worker_await(worker, &probes[0].job, worker_deadline_ns(LONG_MS)));
	CHECK(probes[0].done_calls == 1 && !probes[0].abandoned && !has_results(0));

	submit(1, JOB_LANE_AH, false);
	CHECK(has_results(LONG_MS));
	submit(2, JOB_LANE_DEVICE, false);
	CHECK(worker_await(worker, &probes[2].job, worker_deadline_ns(LONG_MS)));
	CHECK(probes[1].done_calls == 0 && has_results(0));
	collect(3);
	worker_close(worker, worker_deadline_ns(LONG_MS));
	CHECK_EQ(done_count, 3);
}

TEST(a_job_that_await_gave_up_on_ends_later_as_any_other)
{
	start(WORKER_THREADS);
	submit(0, JOB_LANE_DEVICE, true);
	CHECK(!worker_await(worker, &probes[0].job, worker_deadline_ns(1)));
	CHECK_EQ(done_count, 0);
	gate_open = true;
	collect(1);
	worker_close(worker, worker_deadline_ns(LONG_MS));
	CHECK(probes[0].done_calls == 1 && !probes[0].abandoned);
}

TEST(a_lane_that_is_blocked_in_one_group_is_free_in_another)
{
	start(WORKER_THREADS);
	for (size_t i = 0; i < 20; i++)
		submit(i, JOB_LANE_COMMAND, true);
	probes[20].job.group = JOB_GROUPS_MAX - 1;
	submit(20, JOB_LANE_COMMAND, false);
	collect(1);
	CHECK(probes[20].done_calls == 1 && done_count == 1);
	gate_open = true;
	collect(21);
	worker_close(worker, worker_deadline_ns(LONG_MS));
}

TEST(manual_mode_runs_only_what_it_is_told_until_close)
{
	start(WORKER_MANUAL);
	submit(0, JOB_LANE_AH, false);
	submit(1, JOB_LANE_AH, false);
	submit(2, JOB_LANE_TEARDOWN, false);
	CHECK_EQ(worker_fd(worker), -1);
	CHECK_EQ(worker_waiting(worker, JOB_LANE_AH), 2);
	CHECK(!worker_run_one(worker, JOB_LANE_LOOKUP));
	CHECK(worker_run_one(worker, JOB_LANE_AH));
	CHECK(probes[0].ran && done_count == 0);
	worker_collect(worker);
	CHECK_EQ(done_count, 1);
	worker_close(worker, worker_deadline_ns(0));
	CHECK(probes[1].abandoned && !probes[1].ran);
	CHECK(probes[2].abandoned && probes[2].ran);
}
