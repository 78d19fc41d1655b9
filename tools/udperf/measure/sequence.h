/* Tells new messages from duplicates and late ones, in bounded memory. All zero is a fresh one. */
#ifndef UDPERF_MEASURE_SEQUENCE_H
#define UDPERF_MEASURE_SEQUENCE_H

#include <stdbool.h>
#include <stdint.h>

/* A message that has been overtaken by more than this many counts as a duplicate. */
#define SEQUENCE_WINDOW (UINT64_C(1) << 18)

struct sequence {
	uint64_t next;	  /* one past the highest number seen */
	uint64_t missing; /* numbers below `next` that have not come */
	uint64_t duplicates;
	uint64_t reordered;
	/* Numbers from here to `next` came in order, and have not been entered in `holes`. */
	uint64_t entered;
	uint64_t holes[SEQUENCE_WINDOW / 64];
};

bool sequence_record_unordered(struct sequence *sequence, uint64_t number);

/* Returns whether the number is new. */
static inline bool sequence_record(struct sequence *sequence, uint64_t number)
{
	if (number != sequence->next)
		return sequence_record_unordered(sequence, number);
	sequence->next++;
	return true;
}

/* Distinct messages so far. */
static inline uint64_t sequence_received(const struct sequence *sequence)
{
	return sequence->next - sequence->missing;
}

#endif
