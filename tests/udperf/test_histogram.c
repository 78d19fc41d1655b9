#include "tests/support/test.h"
#include "tools/udperf/measure/histogram.h"
#include "tools/udperf/support/util.h"

static void check_close(uint64_t found, uint64_t exact)
{
	CHECK_LE(excess(found, exact) + excess(exact, found), exact / 250);
}

TEST(percentiles_are_within_the_stated_error_at_every_scale)
{
	for (uint64_t unit = 1; unit <= SECOND; unit *= 10) {
		struct histogram histogram = { 0 };

		for (uint64_t i = 1; i <= 1000; i++)
			histogram_record(&histogram, i * unit);
		check_close(histogram_percentile_ns(&histogram, 50), 500 * unit);
		check_close(histogram_percentile_ns(&histogram, 99), 990 * unit);
		check_close(histogram_percentile_ns(&histogram, 99.9), 999 * unit);
		CHECK_EQ(histogram.min_ns, unit);
		CHECK_EQ(histogram.max_ns, 1000 * unit);
	}
}

TEST(merged_histograms_describe_all_their_samples)
{
	static struct histogram all;
	static struct histogram part;

	histogram_merge(&all, &part);
	CHECK_EQ(histogram_percentile_ns(&all, 50), 0);
	histogram_record(&part, 30);
	histogram_record(&all, 50);
	histogram_merge(&all, &part);
	CHECK_EQ(all.min_ns, 30);
	CHECK_EQ(histogram_mean_ns(&all), 40);
	CHECK_EQ(histogram_deviation_ns(&all), 10);
}

TEST(an_enormous_sample_stays_within_the_histogram)
{
	static struct histogram histogram;

	histogram_record(&histogram, INT64_MAX);
	CHECK_EQ(histogram.buckets[HISTOGRAM_BUCKETS - 1], 1);
	CHECK_EQ(histogram_percentile_ns(&histogram, 99), INT64_MAX);
}
