#include "watchdog/watchdog.h"

#include <sys/param.h>

/*
 * A stall is reported at most three looks later than its timeout: one to see the tail stop, one
 * to probe, one to see the time run out. Sixteen to a timeout keeps that under a quarter.
 */
#define LOOKS_PER_TIMEOUT 16u

/* A gap between two looks, however long, counts for no more than this share of the timeout. */
#define MIN_LOOKS_PER_STALL 4u

void watchdog_init(struct watchdog *dog, uint64_t timeout_ns)
{
	*dog = (struct watchdog){ .timeout_ns = timeout_ns, .due_ns = WATCHDOG_ASLEEP, .pace = 1 };
}

void watchdog_sleep(struct watchdog *dog)
{
	dog->due_ns = WATCHDOG_ASLEEP;
}

static void measure_pace(struct watchdog *dog, uint64_t retired, uint64_t elapsed_ns)
{
	const uint64_t pace = dog->timeout_ns / 4 / (elapsed_ns / retired + 1);

	/* The pace at most halves, so that one pause of the application is not a slow link. */
	dog->pace = (uint32_t)MIN(MAX(pace, dog->pace / 2 + dog->pace % 2), UINT32_MAX);
}

static void account_time(struct watchdog *dog, const struct queue_sample *sample, uint64_t now_ns)
{
	const uint64_t credit_limit_ns = dog->timeout_ns / MIN_LOOKS_PER_STALL;
	const uint64_t elapsed_ns = now_ns - dog->observed_at_ns;

	if (watchdog_is_asleep(dog) || sample->tail != dog->tail) {
		if (!watchdog_is_asleep(dog))
			measure_pace(dog, sample->tail - dog->tail, now_ns - dog->alive_at_ns);
		dog->alive_at_ns = now_ns;
		dog->waited_ns = 0;
	} else if (dog->completion_owed && sample->signalled_outstanding) {
		dog->waited_ns += MIN(elapsed_ns, credit_limit_ns);
	}
	dog->observed_at_ns = now_ns;
	dog->tail = sample->tail;
}

enum watchdog_verdict watchdog_observe(struct watchdog *dog, const struct queue_sample *sample,
				       uint64_t now_ns)
{
	const bool just_woken = watchdog_is_asleep(dog);
	const bool empty = sample->head == sample->tail;
	enum watchdog_verdict verdict = WATCHDOG_FINE;

	account_time(dog, sample, now_ns);
	if (sample->wakeup_missed)
		verdict = WATCHDOG_LOST_WAKEUP;
	else if (dog->waited_ns >= dog->timeout_ns)
		verdict = WATCHDOG_STALL;
	else if (!empty && !sample->signalled_outstanding && !just_woken)
		verdict = WATCHDOG_PROBE;

	if (verdict == WATCHDOG_STALL)
		dog->pace = 1; /* the link may only be very slow, so signal every send */
	dog->completion_owed = sample->signalled_outstanding || verdict == WATCHDOG_PROBE;
	dog->due_ns = empty ? WATCHDOG_ASLEEP : now_ns + dog->timeout_ns / LOOKS_PER_TIMEOUT;
	return verdict;
}
