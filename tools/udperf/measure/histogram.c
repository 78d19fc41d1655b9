#include "tools/udperf/measure/histogram.h"

#include <math.h>

#include "tools/udperf/support/util.h"

#define STEPS (UINT64_C(1) << HISTOGRAM_STEP_BITS)

static size_t bucket_of(uint64_t ns)
{
	const unsigned shift = (unsigned)(63 - __builtin_clzll(ns | STEPS)) - HISTOGRAM_STEP_BITS;

	return smaller(shift * STEPS + (ns >> shift), HISTOGRAM_BUCKETS - 1);
}

uint64_t histogram_bucket_start_ns(size_t bucket)
{
	const uint64_t shift = excess(bucket / STEPS, 1);

	return (bucket - shift * STEPS) << shift;
}

void histogram_record(struct histogram *histogram, uint64_t ns)
{
	histogram->min_ns = histogram->count ? smaller(histogram->min_ns, ns) : ns;
	histogram->max_ns = larger(histogram->max_ns, ns);
	histogram->count++;
	histogram->sum_ns += (double)ns;
	histogram->sum_of_squares += (double)ns * (double)ns;
	histogram->buckets[bucket_of(ns)]++;
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
	if (from->count == 0)
		return;
	into->min_ns = into->count ? smaller(into->min_ns, from->min_ns) : from->min_ns;
	into->max_ns = larger(into->max_ns, from->max_ns);
	into->count += from->count;
	into->sum_ns += from->sum_ns;
	into->sum_of_squares += from->sum_of_squares;
	for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
		into->buckets[i] += from->buckets[i];
}

uint64_t histogram_percentile_ns(const struct histogram *histogram, double percent)
{
	const uint64_t rank = (uint64_t)ceil((double)histogram->count * percent / 100 - 1e-6);
	size_t bucket = 0;

	if (rank >= histogram->count)
		return histogram->max_ns;
	for (uint64_t seen = histogram->buckets[0]; seen < rank;)
		seen += histogram->buckets[++bucket];

	const uint64_t middle =
		(histogram_bucket_start_ns(bucket) + histogram_bucket_start_ns(bucket + 1)) / 2;

	return smaller(larger(middle, histogram->min_ns), histogram->max_ns);
}

double histogram_mean_ns(const struct histogram *histogram)
{
	return histogram->count ? histogram->sum_ns / (double)histogram->count : 0;
}

double histogram_deviation_ns(const struct histogram *histogram)
{
	const double mean = histogram_mean_ns(histogram);

	if (histogram->count == 0)
		return 0;
	return sqrt(fmax(0, histogram->sum_of_squares / (double)histogram->count - mean * mean));
}
