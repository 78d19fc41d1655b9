/* A quantity over time in bounded memory: when the bins run out, each two become one. */
#ifndef UDPERF_MEASURE_TIMELINE_H
#define UDPERF_MEASURE_TIMELINE_H

#include <jansson.h>

#include "tools/udperf/support/util.h"

#define TIMELINE_BINS 2048
#define TIMELINE_FINEST_NS (10 * MILLISECOND)

/* Set `keeps_highest`, and the rest to zero. */
struct timeline {
	bool keeps_highest; /* a bin holds the highest of its values, not their sum */
	unsigned doublings;
	size_t used;
	uint64_t bins[TIMELINE_BINS];
};

static inline uint64_t timeline_bin_ns(const struct timeline *timeline)
{
	return TIMELINE_FINEST_NS << timeline->doublings;
}

void timeline_add(struct timeline *timeline, uint64_t at_ns, uint64_t value);

/* Widens the bins to at least this. */
void timeline_coarsen(struct timeline *timeline, uint64_t bin_ns);
void timeline_merge(struct timeline *into, const struct timeline *from);

/* The highest rate a second over a tenth of a second, or over one bin if that is longer. */
double timeline_peak_rate(const struct timeline *timeline);

json_t *timeline_encode(const struct timeline *timeline);
void timeline_merge_encoded(struct timeline *into, const json_t *encoded);

#endif
