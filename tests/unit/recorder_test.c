#include "tests/support/test.h"
#include "watchdog/recorder.h"

TEST(recorder_keeps_the_newest_in_order)
{
	static struct recorder recorder;

	for (uint64_t written = 1; written <= 3 * RECORDER_CAPACITY; written++) {
		const uint64_t kept = written < RECORDER_CAPACITY ? written : RECORDER_CAPACITY;

		recorder_add(&recorder, (struct record){ .head = written });
		CHECK_EQ(recorder_count(&recorder), kept);
		CHECK_EQ(recorder_at(&recorder, 0)->head, written - kept + 1);
		CHECK_EQ(recorder_at(&recorder, (uint32_t)kept - 1)->head, written);
	}
}
