#include "tests/support/test.h"
#include "tools/udperf/measure/reception.h"

static uint64_t next_random(uint64_t *state)
{
	*state = *state * UINT64_C(6364136223846793005) + 1;
	return *state >> 33;
}

/* The numbers go round the window several times, with long runs in order between the upsets. */
TEST(sequence_accounts_match_a_full_record)
{
	static struct sequence sequence;
	static bool seen[6 * SEQUENCE_WINDOW];
	uint64_t state = 1;
	uint64_t distinct = 0;
	uint64_t duplicates = 0;
	uint64_t reordered = 0;
	uint64_t wrong = 0;

	for (uint64_t next = 0; next < 5 * SEQUENCE_WINDOW;) {
		const uint64_t dice = next_random(&state) % 100;
		uint64_t number = next;

		if (dice == 0)
			number += next_random(&state) % 200;
		else if (dice == 1)
			number = excess(number, next_random(&state) % SEQUENCE_WINDOW);
		wrong += sequence_record(&sequence, number) == seen[number];
		distinct += !seen[number];
		duplicates += seen[number];
		reordered += !seen[number] && number < next;
		seen[number] = true;
		next = larger(next, number + 1);
	}
	CHECK_EQ(wrong, 0);
	CHECK_EQ(sequence_received(&sequence), distinct);
	CHECK_EQ(sequence.duplicates, duplicates);
	CHECK_EQ(sequence.reordered, reordered);
	CHECK_GE(smaller(duplicates, reordered), 100);
}

TEST(a_vast_gap_is_counted_at_once)
{
	static struct sequence sequence;
	const uint64_t far = UINT64_C(1) << 60;

	CHECK(sequence_record(&sequence, far));
	CHECK(sequence_record(&sequence, far - 1));
	CHECK(!sequence_record(&sequence, far));
	CHECK_EQ(sequence_received(&sequence), 2);
}

TEST(any_changed_bit_is_corruption)
{
	uint8_t payload[45];

	payload_fill(payload, sizeof(payload), 77);
	CHECK(payload_intact(payload, sizeof(payload), 77));
	for (size_t bit = 0; bit < 8 * sizeof(payload); bit++) {
		payload[bit / 8] ^= (uint8_t)(1U << bit % 8);
		CHECK(!payload_intact(payload, sizeof(payload),
				      payload_sequence(payload, sizeof(payload), 0)));
		payload[bit / 8] ^= (uint8_t)(1U << bit % 8);
	}
}

TEST(a_short_stamp_is_read_across_its_wrap)
{
	uint8_t payload[STAMP_BYTES];

	payload_stamp(payload, 65537);
	CHECK_EQ(payload_sequence(payload, 2, 65530), 65537);
	payload_stamp(payload, 65530);
	CHECK_EQ(payload_sequence(payload, 2, 65537), 65530);
	payload_stamp(payload, 60000);
	CHECK_EQ(payload_sequence(payload, 2, 0), 60000);
}

static void deliver(struct reception *reception, uint64_t number, size_t length)
{
	uint8_t payload[64];

	payload_fill(payload, sizeof(payload), number);
	reception_count(reception, &(struct udg_incoming){ .data = payload, .length = length }, 1);
}

TEST(tiny_messages_are_counted_exactly_after_a_long_outage)
{
	static struct reception reception = { .size = 2 };

	deliver(&reception, 0, 2);
	deliver(&reception, 65536, 2);
	deliver(&reception, 65537, 2);
	CHECK_EQ(sequence_received(&reception.sequence), 3);
	CHECK_EQ(reception.sequence.duplicates, 0);
}

TEST(a_message_of_the_wrong_length_or_content_is_corrupt_and_not_received)
{
	static struct reception reception = { .size = 64, .verify = true };
	static const uint8_t zeros[64];

	deliver(&reception, 0, 63);
	reception_count(&reception, &(struct udg_incoming){ .data = zeros, .length = 64 }, 1);
	CHECK_EQ(reception.corrupt, 2);
	CHECK_EQ(sequence_received(&reception.sequence), 0);
}

TEST(the_longest_gap_includes_the_wait_at_the_end)
{
	static struct reception reception;

	reception_time(&reception, 10 * SECOND, 1);
	reception_time(&reception, 11 * SECOND, 1);
	CHECK_EQ(reception_max_gap_ns(&reception, SECOND), SECOND);
	CHECK_EQ(reception_max_gap_ns(&reception, 4 * SECOND), 3 * SECOND);
}

TEST(a_timeline_keeps_its_total_as_it_coarsens)
{
	static struct timeline timeline;
	static struct timeline copy;
	uint64_t total = 0;

	for (uint64_t ms = 0; ms < 100000; ms++)
		timeline_add(&timeline, ms * MILLISECOND, 3);

	json_t *encoded = timeline_encode(&timeline);

	timeline_merge_encoded(&copy, encoded);
	json_decref(encoded);
	for (size_t i = 0; i < copy.used; i++)
		total += copy.bins[i];
	CHECK_EQ(total, 300000);
	CHECK_EQ(timeline_bin_ns(&copy), 80 * MILLISECOND);
	CHECK_EQ(timeline_peak_rate(&copy) + 0.5, 3000);
}

TEST(a_level_holds_through_bins_that_have_no_sample)
{
	static struct timeline level = { .keeps_highest = true };

	timeline_add(&level, 0, 126);
	timeline_add(&level, 3 * TIMELINE_FINEST_NS, 5);
	CHECK_EQ(level.bins[2], 126);
	CHECK_EQ(level.bins[3], 5);
}
