#include "tests/support/test.h"
#include "transport/context/timer.h"
#include "transport/support/util.h"

TEST(timers_come_due_in_order_through_any_mix_of_changes)
{
	struct timer nodes[97];
	uint64_t expected[ARRAY_SIZE(nodes)];
	struct timers timers = { 0 };
	uint64_t seed = 1;

	for (size_t i = 0; i < ARRAY_SIZE(nodes); i++) {
		timer_init(&nodes[i]);
		expected[i] = TIME_NEVER;
	}
	for (uint64_t now = 0; now < 50000; now++) {
		const size_t chosen = random_next(&seed) % ARRAY_SIZE(nodes);
		uint64_t earliest = TIME_NEVER;

		if (random_next(&seed) % 4) {
			expected[chosen] = now + random_next(&seed) % 300;
			timer_set(&timers, &nodes[chosen], expected[chosen]);
		} else {
			expected[chosen] = TIME_NEVER;
			timer_stop(&timers, &nodes[chosen]);
		}
		for (struct timer *due; (due = timers_take_due(&timers, now));) {
			CHECK_EQ(expected[due - nodes], now);
			expected[due - nodes] = TIME_NEVER;
		}
		for (size_t i = 0; i < ARRAY_SIZE(nodes); i++)
			earliest = MIN(earliest, expected[i]);
		CHECK(timers_next_ns(&timers) == earliest && earliest > now);
	}
}
