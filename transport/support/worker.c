/*
 * The threads form one pool. What keeps the lanes apart is that each may occupy only so many of
 * them, and that the pool may grow to the sum.
 */
#include "transport/support/worker.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "poller/thread.h"
#include "transport/support/clock.h"
#include "transport/support/error.h"

enum {
	LOOKUP_THREADS = 4,
	PATH_THREADS = 4,
	DEVICE_THREADS = 2,
	TEARDOWN_THREADS = 6,
	THREADS_MAX = LOOKUP_THREADS + PATH_THREADS + DEVICE_THREADS + TEARDOWN_THREADS
};

static const uint32_t lane_threads[JOB_LANE_COUNT] = {
	[JOB_LANE_LOOKUP] = LOOKUP_THREADS,
	[JOB_LANE_PATH] = PATH_THREADS,
	[JOB_LANE_DEVICE] = DEVICE_THREADS,
	[JOB_LANE_TEARDOWN] = TEARDOWN_THREADS,
};

enum worker_state {
	WORKER_OPEN,
	WORKER_CLOSING,	 /* jobs that had begun, and teardowns, are finishing */
	WORKER_RELEASING /* one thread is left, and it is calling the abandoned done()s */
};

struct lane {
	struct list queue;
	uint32_t waiting;
	uint32_t running;
};

struct worker {
	enum worker_mode mode;
	int fd;
	pthread_mutex_t lock; /* guards all that follows */
	pthread_cond_t work_arrived;
	pthread_cond_t threads_gone;
	enum worker_state state;
	bool orphaned; /* worker_close() did not wait, so the last thread frees the worker */
	struct lane lanes[JOB_LANE_COUNT];
	struct list finished;
	uint32_t live_threads;
	uint32_t thread_count;
	pthread_t threads[THREADS_MAX];
};

static void worker_free(struct worker *worker)
{
	if (worker->fd >= 0)
		close(worker->fd);
	pthread_cond_destroy(&worker->threads_gone);
	pthread_cond_destroy(&worker->work_arrived);
	pthread_mutex_destroy(&worker->lock);
	free(worker);
}

/* Called with the lock, which it drops while the job runs. */
static bool run_next_of(struct worker *worker, enum job_lane index)
{
	struct lane *lane = &worker->lanes[index];
	struct job *job;

	if (lane->waiting == 0 || lane->running == lane_threads[index])
		return false;
	job = container_of(list_pop(&lane->queue), struct job, node);
	lane->waiting--;
	lane->running++;
	pthread_mutex_unlock(&worker->lock);
	job->run(job);
	pthread_mutex_lock(&worker->lock);
	lane->running--;
	if (worker->fd >= 0 && list_is_empty(&worker->finished))
		(void)eventfd_write(worker->fd, 1);
	list_append(&worker->finished, &job->node);
	return true;
}

static bool run_next(struct worker *worker)
{
	for (enum job_lane lane = 0; lane < JOB_LANE_COUNT; lane++)
		if (run_next_of(worker, lane))
			return true;
	return false;
}

/* Called with the lock, which it drops meanwhile. */
static void call_done(struct worker *worker, bool abandoned)
{
	struct list finished;
	struct list *node;

	list_init(&finished);
	list_splice(&finished, &worker->finished);
	pthread_mutex_unlock(&worker->lock);
	while ((node = list_pop(&finished))) {
		struct job *job = container_of(node, struct job, node);

		job->done(job, abandoned);
	}
	pthread_mutex_lock(&worker->lock);
}

static void release_abandoned(struct worker *worker)
{
	worker->state = WORKER_RELEASING;
	call_done(worker, true);
}

static void *thread_main(void *argument)
{
	struct worker *worker = argument;
	bool must_free;

	(void)pthread_setname_np(pthread_self(), "udgram-helper");
	pthread_mutex_lock(&worker->lock);
	for (;;) {
		if (run_next(worker))
			continue;
		if (worker->state != WORKER_OPEN)
			break;
		pthread_cond_wait(&worker->work_arrived, &worker->lock);
	}
	if (worker->live_threads == 1)
		release_abandoned(worker);
	must_free = --worker->live_threads == 0 && worker->orphaned;
	pthread_cond_signal(&worker->threads_gone);
	pthread_mutex_unlock(&worker->lock);
	if (must_free)
		worker_free(worker);
	return NULL;
}

/* Called with the lock. */
static int add_thread(struct worker *worker)
{
	const int result =
		thread_start(&worker->threads[worker->thread_count], thread_main, worker);

	if (result < 0)
		return result;
	worker->thread_count++;
	worker->live_threads++;
	return 0;
}

static uint32_t threads_needed(const struct worker *worker)
{
	uint32_t needed = 0;

	for (size_t i = 0; i < JOB_LANE_COUNT; i++)
		needed += MIN(worker->lanes[i].waiting + worker->lanes[i].running, lane_threads[i]);
	return needed;
}

static int start_threads(struct worker *worker, struct udg_error *error)
{
	int result;

	worker->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (worker->fd < 0)
		return error_set(error, -errno,
				 "cannot create a descriptor: %s. Check the limit with `ulimit -n`",
				 error_text(errno));
	pthread_mutex_lock(&worker->lock);
	result = add_thread(worker);
	pthread_mutex_unlock(&worker->lock);
	if (result < 0)
		return error_set(error, result,
				 "cannot start a helper thread: %s. Check the limit with "
				 "`ulimit -u`, or the container's limit on processes",
				 error_text(result));
	return 0;
}

int worker_create(enum worker_mode mode, struct worker **worker, struct udg_error *error)
{
	struct worker *created = calloc(1, sizeof(*created));
	pthread_condattr_t monotonic;
	int result;

	if (!created)
		return error_set(error, -ENOMEM, "out of memory");
	created->mode = mode;
	created->fd = -1;
	pthread_mutex_init(&created->lock, NULL);
	pthread_cond_init(&created->work_arrived, NULL);
	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(&created->threads_gone, &monotonic);
	pthread_condattr_destroy(&monotonic);
	list_init(&created->finished);
	for (size_t i = 0; i < JOB_LANE_COUNT; i++)
		list_init(&created->lanes[i].queue);

	result = mode == WORKER_THREADS ? start_threads(created, error) : 0;
	if (result < 0) {
		worker_free(created);
		return result;
	}
	*worker = created;
	return 0;
}

void worker_submit(struct worker *worker, struct job *job)
{
	struct lane *lane = &worker->lanes[job->lane];

	pthread_mutex_lock(&worker->lock);
	if (worker->state == WORKER_RELEASING) {
		pthread_mutex_unlock(&worker->lock);
		job->run(job);
		job->done(job, true);
		return;
	}
	list_append(&lane->queue, &job->node);
	lane->waiting++;
	/* If no thread can be had, the job waits for one of those that there are. */
	if (worker->mode == WORKER_THREADS && worker->state == WORKER_OPEN &&
	    worker->thread_count < threads_needed(worker))
		(void)add_thread(worker);
	pthread_cond_signal(&worker->work_arrived);
	pthread_mutex_unlock(&worker->lock);
}

int worker_fd(const struct worker *worker)
{
	return worker->fd;
}

void worker_collect(struct worker *worker)
{
	eventfd_t count;

	pthread_mutex_lock(&worker->lock);
	if (worker->fd >= 0 && !list_is_empty(&worker->finished))
		(void)eventfd_read(worker->fd, &count);
	call_done(worker, false);
	pthread_mutex_unlock(&worker->lock);
}

static void skip_all_but_teardowns(struct worker *worker)
{
	for (enum job_lane lane = 0; lane < JOB_LANE_COUNT; lane++) {
		if (lane == JOB_LANE_TEARDOWN)
			continue;
		list_splice(&worker->finished, &worker->lanes[lane].queue);
		worker->lanes[lane].waiting = 0;
	}
}

/* Called with the lock. Returns whether every thread has finished. */
static bool wait_for_threads(struct worker *worker, uint32_t linger_ms)
{
	const uint64_t limit_ns = clock_now((struct clock){ 0 }) + linger_ms * NS_PER_MS;
	const struct timespec limit = { .tv_sec = (time_t)(limit_ns / NS_PER_S),
					.tv_nsec = (long)(limit_ns % NS_PER_S) };

	pthread_cond_broadcast(&worker->work_arrived);
	while (worker->live_threads > 0)
		if (pthread_cond_timedwait(&worker->threads_gone, &worker->lock, &limit) != 0)
			break;
	return worker->live_threads == 0;
}

void worker_close(struct worker *worker, uint32_t linger_ms)
{
	pthread_mutex_lock(&worker->lock);
	worker->state = WORKER_CLOSING;
	skip_all_but_teardowns(worker);
	if (worker->mode == WORKER_MANUAL) {
		while (run_next(worker))
			continue;
		release_abandoned(worker);
	} else if (!wait_for_threads(worker, linger_ms)) {
		worker->orphaned = true;
		for (uint32_t i = 0; i < worker->thread_count; i++)
			pthread_detach(worker->threads[i]);
		pthread_mutex_unlock(&worker->lock);
		return;
	}
	pthread_mutex_unlock(&worker->lock);
	for (uint32_t i = 0; i < worker->thread_count; i++)
		pthread_join(worker->threads[i], NULL);
	worker_free(worker);
}

bool worker_run_one(struct worker *worker, enum job_lane lane)
{
	bool ran;

	pthread_mutex_lock(&worker->lock);
	ran = run_next_of(worker, lane);
	pthread_mutex_unlock(&worker->lock);
	return ran;
}

uint32_t worker_waiting(const struct worker *worker, enum job_lane lane)
{
	return worker->lanes[lane].waiting;
}
