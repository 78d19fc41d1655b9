#include "tests/mlx5/adapter/engine.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>

#include "tests/mlx5/adapter/cq.h"
#include "tests/mlx5/adapter/doorbell.h"
#include "tests/mlx5/adapter/receive.h"
#include "tests/mlx5/adapter/send.h"
#include "tests/mlx5/adapter/symptoms.h"

/*
 * Packets, faults and commands wake the thread, but a doorbell cannot. So it spins briefly after
 * any work, and then naps for an eighth of the time that it has been idle.
 */
enum {
	SPIN_NS = 30000,
	SHORTEST_NAP_NS = 20000,
	LONGEST_NAP_NS = 2000000,
	TIMER_SLACK_NS = 1000,
	BATCH = 32,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int callers; /* threads that hold the lock or wait for it, bar the engine's */
static struct process *process;
static _Thread_local bool held;

static void acquire(void)
{
	held = true;
	pthread_mutex_lock(&lock);
}

static void release(void)
{
	pthread_mutex_unlock(&lock);
	held = false;
}

bool engine_is_held(void)
{
	return held;
}

void engine_lock(void)
{
	callers++;
	acquire();
	if (process)
		symptoms_update();
}

void engine_unlock(void)
{
	struct process *sleeper = process;

	release();
	if (--callers == 0 && sleeper)
		fabric_wake(sleeper);
}

/* Faults are read before each WQE, which makes them exact. Losing the device frees every QP. */
static bool run_sends(uint32_t budget)
{
	bool worked = false;

	for (struct qp *qp = objects_first(OBJECT_QP); qp; qp = (struct qp *)qp->object.next) {
		doorbell_poll(qp);
		for (uint32_t sent = 0; sent < budget && qp->sq.next != qp->sq.rung; sent++) {
			symptoms_update();
			if (!objects_first(OBJECT_QP))
				return worked;
			if (!send_next(qp))
				break;
			worked = true;
		}
		receive_flush(qp);
	}
	return worked;
}

static bool run_once(uint32_t budget)
{
	bool worked = run_sends(budget);

	symptoms_update();
	worked |= link_receive(receive_packet, budget);
	objects_for_each(struct cq, cq, OBJECT_CQ)
		cq_notify(cq);
	return worked;
}

/* ThreadSanitizer cannot see doorbells and owner bits, and would take each copy for a race. */
typedef void annotation(const char *file, int line);
extern annotation ignore_begin __asm__("AnnotateIgnoreReadsBegin") __attribute__((weak));
extern annotation ignore_end __asm__("AnnotateIgnoreReadsEnd") __attribute__((weak));

/* It keeps one count for reads and writes, so this covers both. */
static void hide_from_thread_sanitizer(bool hide)
{
	annotation *const annotate = hide ? ignore_begin : ignore_end;

	if (annotate)
		annotate(__FILE__, __LINE__);
}

/* The caller's thread plays the adapter here, for the QPs of other threads too. */
void engine_catch_up(void)
{
	if (!process)
		return;
	hide_from_thread_sanitizer(true);
	run_once(UINT32_MAX);
	hide_from_thread_sanitizer(false);
}

static void *run(void *argument)
{
	struct process *self = argument;
	uint64_t worked_ns = fabric_now_ns();

	prctl(PR_SET_NAME, "mlx5-model");
	prctl(PR_SET_TIMERSLACK, TIMER_SLACK_NS);
	hide_from_thread_sanitizer(true);
	for (;;) {
		const uint64_t idle_ns = fabric_now_ns() - worked_ns;
		/* A mutex is not fair, so a busy engine must stand aside for a command. */
		const bool naps = idle_ns > SPIN_NS || callers;
		bool worked = false;

		if (self->asleep != naps)
			self->asleep = naps;
		if (!callers) {
			acquire();
			worked = run_once(BATCH);
			release();
		}
		if (worked)
			worked_ns = fabric_now_ns();
		else if (naps)
			fabric_sleep(self, MIN(MAX(idle_ns / 8, SHORTEST_NAP_NS), LONGEST_NAP_NS));
	}
	return NULL;
}

bool engine_start(void)
{
	sigset_t all, before;
	pthread_t thread;

	if (process)
		return true;
	process = link_join();
	if (!process)
		return false;
	symptoms_start();
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (pthread_create(&thread, NULL, run, process) == 0)
		pthread_detach(thread);
	else
		process = NULL;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return process;
}

void engine_forget(void)
{
	process = NULL;
	callers = 1;
}
