/*
 * Decides whether a send queue has stalled.
 *
 * Verbs cannot show that the next CQE is still owned by the hardware. What it can show is that a
 * signalled send is outstanding, a fresh poll is empty, and the tail has stood still for the whole
 * timeout. Only time during which the queue was being watched counts, so a process that was
 * stopped or busy does not wake up to an alarm.
 *
 * The watchdog reads no clock and touches no device: a test can walk it through an hour at once.
 */
#ifndef UDGRAM_WATCHDOG_WATCHDOG_H
#define UDGRAM_WATCHDOG_WATCHDOG_H

#include <stdbool.h>
#include <stdint.h>

#define WATCHDOG_ASLEEP UINT64_MAX

/* The queue just after a direct poll. */
struct queue_sample {
	uint64_t head; /* sends posted */
	uint64_t tail; /* sends retired */
	bool signalled_outstanding;
	bool wakeup_missed; /* the poll found completions that a wake-up should have announced */
};

enum watchdog_verdict {
	WATCHDOG_FINE,
	WATCHDOG_LOST_WAKEUP,
	WATCHDOG_PROBE, /* only unsignalled sends are out; post one that must complete */
	WATCHDOG_STALL
};

struct watchdog {
	uint64_t timeout_ns;
	uint64_t due_ns; /* of the next observation; WATCHDOG_ASLEEP while the queue is empty */
	uint64_t observed_at_ns;
	uint64_t alive_at_ns; /* the queue's last sign of life */
	uint64_t waited_ns;   /* observed time spent waiting for a completion that is owed */
	uint64_t tail;
	bool completion_owed;
	/*
	 * Sends that the queue lately retired in a quarter of the timeout; at least one. Only a
	 * signalled send shows that a link moves, so they should be no further apart than this.
	 */
	uint32_t pace;
};

void watchdog_init(struct watchdog *dog, uint64_t timeout_ns);

/* Call it when `due_ns` comes, and when it is asleep and a send has been posted. */
enum watchdog_verdict watchdog_observe(struct watchdog *dog, const struct queue_sample *sample,
				       uint64_t now_ns);

/* Forgets what it has seen, for a queue that is about to be drained or replaced. */
void watchdog_sleep(struct watchdog *dog);

static inline bool watchdog_is_asleep(const struct watchdog *dog)
{
	return dog->due_ns == WATCHDOG_ASLEEP;
}

#endif
