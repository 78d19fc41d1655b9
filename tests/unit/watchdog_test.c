#include "tests/support/test.h"
#include "transport/support/clock.h"
#include "watchdog/watchdog.h"

#define TIMEOUT_NS (250 * NS_PER_MS)
#define HOUR_NS (3600 * NS_PER_S)

static struct watchdog started(const struct queue_sample *sample)
{
	struct watchdog dog;

	watchdog_init(&dog, TIMEOUT_NS);
	CHECK_EQ(watchdog_observe(&dog, sample, 0), WATCHDOG_FINE);
	return dog;
}

/* Looks whenever it asks to, as the endpoint does, until it has something to say. */
static enum watchdog_verdict look_until_news(struct watchdog *dog,
					     const struct queue_sample *sample)
{
	enum watchdog_verdict verdict = WATCHDOG_FINE;

	while (verdict == WATCHDOG_FINE && dog->due_ns < HOUR_NS)
		verdict = watchdog_observe(dog, sample, dog->due_ns);
	return verdict;
}

TEST(one_stuck_send_is_a_stall_after_exactly_the_timeout)
{
	const struct queue_sample stuck = { .head = 1, .signalled_outstanding = true };
	struct watchdog dog = started(&stuck);

	CHECK_EQ(look_until_news(&dog, &stuck), WATCHDOG_STALL);
	CHECK_EQ(dog.observed_at_ns, TIMEOUT_NS);
	CHECK_EQ(dog.alive_at_ns, 0);
}

TEST(new_posts_do_not_put_off_a_stall)
{
	struct queue_sample stuck = { .head = 1, .signalled_outstanding = true };
	struct watchdog dog = started(&stuck);

	do
		stuck.head++;
	while (watchdog_observe(&dog, &stuck, dog.due_ns) == WATCHDOG_FINE && stuck.head < 1000);
	CHECK_EQ(dog.observed_at_ns, TIMEOUT_NS);
}

TEST(idle_queue_is_not_watched)
{
	const struct watchdog dog = started(&(struct queue_sample){ .head = 7, .tail = 7 });

	CHECK(watchdog_is_asleep(&dog));
}

TEST(unsignalled_tail_gets_a_probe_and_is_never_a_stall)
{
	const struct queue_sample tail = { .head = 5 };
	struct watchdog dog = started(&tail);

	while (dog.due_ns < 10 * TIMEOUT_NS)
		CHECK_EQ(watchdog_observe(&dog, &tail, dog.due_ns), WATCHDOG_PROBE);
}

TEST(unanswered_probe_is_a_stall_within_a_quarter_more)
{
	struct watchdog dog = started(&(struct queue_sample){ .head = 5 });
	uint64_t probed_at_ns;

	CHECK_EQ(look_until_news(&dog, &(struct queue_sample){ .head = 5 }), WATCHDOG_PROBE);
	probed_at_ns = dog.observed_at_ns;
	CHECK_EQ(look_until_news(
			 &dog, &(struct queue_sample){ .head = 6, .signalled_outstanding = true }),
		 WATCHDOG_STALL);
	CHECK_GE(dog.observed_at_ns - probed_at_ns, TIMEOUT_NS);
	CHECK_LE(dog.observed_at_ns, TIMEOUT_NS * 5 / 4);
}

TEST(stopped_process_is_not_a_stall)
{
	const struct queue_sample waiting = { .head = 1, .signalled_outstanding = true };
	struct watchdog dog = started(&waiting);

	CHECK_EQ(watchdog_observe(&dog, &waiting, HOUR_NS), WATCHDOG_FINE);
	CHECK_EQ(watchdog_observe(&dog, &waiting, dog.due_ns), WATCHDOG_FINE);
}

TEST(stall_is_still_found_by_an_application_that_seldom_looks)
{
	const struct queue_sample stuck = { .head = 1, .signalled_outstanding = true };
	struct watchdog dog = started(&stuck);

	for (uint64_t second = 1; second < 4; second++)
		CHECK_EQ(watchdog_observe(&dog, &stuck, second * NS_PER_S), WATCHDOG_FINE);
	CHECK_EQ(watchdog_observe(&dog, &stuck, 4 * NS_PER_S), WATCHDOG_STALL);
}

TEST(slow_link_that_still_moves_is_not_a_stall)
{
	struct queue_sample slow = { .head = 128, .signalled_outstanding = true };
	struct watchdog dog = started(&slow);

	while (dog.due_ns < HOUR_NS) {
		slow.tail = dog.due_ns / (TIMEOUT_NS * 9 / 10);
		slow.head = slow.tail + 128;
		CHECK_EQ(watchdog_observe(&dog, &slow, dog.due_ns), WATCHDOG_FINE);
	}
}

TEST(pace_is_one_until_the_link_has_shown_more_and_again_after_a_stall)
{
	struct queue_sample queue = { .head = 10000, .signalled_outstanding = true };
	struct watchdog dog = started(&queue);

	CHECK_EQ(dog.pace, 1);
	queue.tail = 100; /* in a sixteenth of the timeout */
	CHECK_EQ(watchdog_observe(&dog, &queue, dog.due_ns), WATCHDOG_FINE);
	CHECK(dog.pace >= 399 && dog.pace <= 400);
	CHECK_EQ(look_until_news(&dog, &queue), WATCHDOG_STALL);
	CHECK_EQ(dog.pace, 1);
}

TEST(lost_wakeup_is_not_a_stall)
{
	struct watchdog dog =
		started(&(struct queue_sample){ .head = 1, .signalled_outstanding = true });

	CHECK_EQ(watchdog_observe(
			 &dog,
			 &(struct queue_sample){ .head = 1, .tail = 1, .wakeup_missed = true },
			 dog.due_ns),
		 WATCHDOG_LOST_WAKEUP);
	CHECK(watchdog_is_asleep(&dog));
}

TEST(replaced_queue_gets_a_whole_timeout_of_its_own)
{
	const struct queue_sample stuck = { .head = 1, .signalled_outstanding = true };
	struct watchdog dog = started(&stuck);

	CHECK_EQ(look_until_news(&dog, &stuck), WATCHDOG_STALL);
	watchdog_sleep(&dog);
	CHECK_EQ(watchdog_observe(&dog, &stuck, TIMEOUT_NS), WATCHDOG_FINE);
	CHECK_EQ(look_until_news(&dog, &stuck), WATCHDOG_STALL);
	CHECK_EQ(dog.observed_at_ns, 2 * TIMEOUT_NS);
}
