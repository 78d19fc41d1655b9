#include "tools/udperf/measure/timeline.h"

#include "tools/udperf/support/json.h"

#define PEAK_WINDOW_NS (100 * MILLISECOND)
#define DOUBLINGS_MAX 28 /* by then the bins span more than a century */

static uint64_t combine(const struct timeline *timeline, uint64_t a, uint64_t b)
{
	return timeline->keeps_highest ? larger(a, b) : a + b;
}

static void double_bins(struct timeline *timeline)
{
	uint64_t *bins = timeline->bins;

	for (size_t i = 0; i < TIMELINE_BINS; i++)
		bins[i] =
			i < TIMELINE_BINS / 2 ? combine(timeline, bins[2 * i], bins[2 * i + 1]) : 0;
	timeline->used = (timeline->used + 1) / 2;
	timeline->doublings++;
}

void timeline_add(struct timeline *timeline, uint64_t at_ns, uint64_t value)
{
	const uint64_t finest_bin = at_ns / TIMELINE_FINEST_NS;

	while (finest_bin >> timeline->doublings >= TIMELINE_BINS)
		double_bins(timeline);

	const size_t bin = finest_bin >> timeline->doublings;

	/* A level that nobody sampled for a while has not dropped to zero. */
	for (size_t i = timeline->used; timeline->keeps_highest && i > 0 && i < bin; i++)
		timeline->bins[i] = timeline->bins[i - 1];
	timeline->bins[bin] = combine(timeline, timeline->bins[bin], value);
	timeline->used = larger(timeline->used, bin + 1);
}

void timeline_coarsen(struct timeline *timeline, uint64_t bin_ns)
{
	while (timeline_bin_ns(timeline) < bin_ns && timeline->doublings < DOUBLINGS_MAX)
		double_bins(timeline);
}

void timeline_merge(struct timeline *into, const struct timeline *from)
{
	timeline_coarsen(into, timeline_bin_ns(from));
	for (size_t i = 0; i < from->used; i++)
		timeline_add(into, i * timeline_bin_ns(from), from->bins[i]);
}

double timeline_peak_rate(const struct timeline *timeline)
{
	const size_t window = larger(1, PEAK_WINDOW_NS / timeline_bin_ns(timeline));
	uint64_t sum = 0;
	uint64_t peak = 0;

	for (size_t i = 0; i < timeline->used; i++) {
		sum += timeline->bins[i] - (i >= window ? timeline->bins[i - window] : 0);
		peak = larger(peak, sum);
	}
	return (double)peak / to_seconds(window * timeline_bin_ns(timeline));
}

json_t *timeline_encode(const struct timeline *timeline)
{
	json_t *bins = json_array();

	for (size_t i = 0; i < timeline->used; i++)
		json_array_append_new(bins, json_integer((json_int_t)timeline->bins[i]));
	return json_pack("{sI so}", "bin_ns", (json_int_t)timeline_bin_ns(timeline), "bins", bins);
}

void timeline_merge_encoded(struct timeline *into, const json_t *encoded)
{
	const json_t *bins = json_object_get(encoded, "bins");
	struct timeline from = { 0 };

	timeline_coarsen(&from, get_count(encoded, "bin_ns"));
	from.used = smaller(json_array_size(bins), TIMELINE_BINS);
	for (size_t i = 0; i < from.used; i++)
		from.bins[i] = (uint64_t)json_integer_value(json_array_get(bins, i));
	timeline_merge(into, &from);
}
