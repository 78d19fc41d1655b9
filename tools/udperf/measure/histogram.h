/* Durations in bounded memory, to within 0.4%. All zero is an empty one. */
#ifndef UDPERF_MEASURE_HISTOGRAM_H
#define UDPERF_MEASURE_HISTOGRAM_H

#include <stddef.h>
#include <stdint.h>

#define HISTOGRAM_STEP_BITS 7 /* each octave has 128 buckets */
#define HISTOGRAM_TOP_BIT 42  /* the last bucket takes everything beyond an hour */
#define HISTOGRAM_BUCKETS ((HISTOGRAM_TOP_BIT - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS)

struct histogram {
	uint64_t count;
	uint64_t min_ns;
	uint64_t max_ns;
	double sum_ns;
	double sum_of_squares;
	uint64_t buckets[HISTOGRAM_BUCKETS];
};

void histogram_record(struct histogram *histogram, uint64_t ns);
void histogram_merge(struct histogram *into, const struct histogram *from);

/* These give zero for an empty histogram. */
uint64_t histogram_percentile_ns(const struct histogram *histogram, double percent);
double histogram_mean_ns(const struct histogram *histogram);
double histogram_deviation_ns(const struct histogram *histogram);

/* The least value in a bucket, which is also the end of the one before. */
uint64_t histogram_bucket_start_ns(size_t bucket);

#endif
