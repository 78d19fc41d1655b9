/*
 * Helper threads for the calls that can block, so that the caller's loop never does.
 *
 * A job's run() is called on a helper thread and its done() later on the loop's. Each lane has
 * threads of its own, so a QP that takes 51 s to destroy delays no name lookup. Each group has
 * lanes of its own, so an adapter whose firmware has hung delays no other.
 */
#ifndef UDGRAM_SUPPORT_WORKER_H
#define UDGRAM_SUPPORT_WORKER_H

#include <udgram.h>

#include "transport/support/list.h"

enum job_lane {
	JOB_LANE_LOOKUP,   /* name lookups */
	JOB_LANE_AH,	   /* address handles */
	JOB_LANE_COMMAND,  /* querying, modifying and creating queues */
	JOB_LANE_DEVICE,   /* opening, and registering memory */
	JOB_LANE_TEARDOWN, /* destroying queues and devices */
	JOB_LANE_COUNT
};

#define JOB_GROUPS_MAX 12u

struct job {
	struct list node;
	enum job_lane lane;
	uint8_t group;
	bool has_run; /* the worker's */
	void (*run)(struct job *job);
	/*
	 * Called exactly once. If `abandoned`, the endpoint is gone: this is a helper thread, no
	 * other job is running, and it may only release what the job holds. Abandoned jobs of the
	 * TEARDOWN lane have run; others may not have.
	 */
	void (*done)(struct job *job, bool abandoned);
};

enum worker_mode {
	WORKER_THREADS,
	WORKER_MANUAL /* no threads and no descriptor: a test runs the jobs */
};

struct worker;

int worker_create(enum worker_mode mode, struct worker **worker, struct udg_error *error);

/* Cannot fail. From an abandoned done() it runs the job there and then. */
void worker_submit(struct worker *worker, struct job *job);

/* Readable while a job waits for worker_collect(); -1 in manual mode. */
int worker_fd(const struct worker *worker);

/* Calls done() for each job that has run. */
void worker_collect(struct worker *worker);

/* A deadline for the two calls below. Their clock is the real one, even in a simulation. */
uint64_t worker_deadline_ns(uint32_t timeout_ms);

/*
 * Waits for a job that has been submitted, and calls its done(). Returns false, and leaves the job
 * alone, if the deadline comes first. In manual mode it runs the job.
 */
bool worker_await(struct worker *worker, struct job *job, uint64_t deadline_ns);

/*
 * Abandons all jobs and waits for them until the deadline. If that is not enough, the helper
 * threads finish on their own and the last frees the worker.
 */
void worker_close(struct worker *worker, uint64_t deadline_ns);

/* Manual mode: runs the oldest waiting job of `lane`. Returns false if there is none. */
bool worker_run_one(struct worker *worker, enum job_lane lane);

/* Manual mode: how many jobs of `lane` wait to run. */
uint32_t worker_waiting(const struct worker *worker, enum job_lane lane);

#endif
