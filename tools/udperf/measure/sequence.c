#include "tools/udperf/measure/sequence.h"

#include "tools/udperf/support/util.h"

static uint64_t *word_of(struct sequence *sequence, uint64_t number)
{
	return &sequence->holes[number % SEQUENCE_WINDOW / 64];
}

/* Enters the numbers from `entered` up to `end`, a word at a time. */
static void enter(struct sequence *sequence, uint64_t end, bool as_holes)
{
	uint64_t number = larger(sequence->entered, excess(end, SEQUENCE_WINDOW));

	while (number < end) {
		const uint64_t count = smaller(64 - number % 64, end - number);
		const uint64_t ones = count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
		const uint64_t mask = ones << (number % 64);
		uint64_t *word = word_of(sequence, number);

		*word = as_holes ? *word | mask : *word & ~mask;
		number += count;
	}
	sequence->entered = end;
}

bool sequence_record_unordered(struct sequence *sequence, uint64_t number)
{
	const uint64_t bit = UINT64_C(1) << (number % 64);
	uint64_t *word = word_of(sequence, number);

	enter(sequence, sequence->next, false);
	if (number > sequence->next) {
		enter(sequence, number, true);
		sequence->missing += number - sequence->next;
		sequence->next = number + 1;
		return true;
	}
	if (sequence->next - number > SEQUENCE_WINDOW || !(*word & bit)) {
		sequence->duplicates++;
		return false;
	}
	*word &= ~bit;
	sequence->missing--;
	sequence->reordered++;
	return true;
}
