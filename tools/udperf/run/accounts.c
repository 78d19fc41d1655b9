#include "tools/udperf/run/accounts.h"

#include <math.h>

#include "tools/udperf/report/report.h"
#include "tools/udperf/support/json.h"

#define RECORDS_MAX 16
#define BUCKETS_PER_BAR 8

static void add_count(json_t *accounts, const char *key, uint64_t value)
{
	put_count(accounts, key, get_count(accounts, key) + value);
}

static void raise_real(json_t *accounts, const char *key, double value)
{
	put_real(accounts, key, fmax(get_real(accounts, key), value));
}

static void add_sending(json_t *accounts, const struct worker *worker)
{
	const struct udg_stats *stats = &worker->final_stats;

	add_count(accounts, "sent", stats->tx_messages);
	add_count(accounts, "tx_ok", stats->tx_ok);
	add_count(accounts, "tx_unknown", stats->tx_unknown);
	add_count(accounts, "tx_failed", stats->tx_failed);
	add_count(accounts, "tx_packets", stats->tx_packets);
	add_count(accounts, "tx_zero_copy", stats->tx_zero_copy);
	add_count(accounts, "retransmits", stats->tx_retransmits);
	add_count(accounts, "stalls", stats->stalls);
	add_count(accounts, "recoveries", stats->recoveries);
	add_count(accounts, "mtu_changes", stats->mtu_changes);
	add_count(accounts, "lost_wakeups", stats->lost_wakeups);
	add_count(accounts, "leaked_bytes", stats->leaked_bytes);
	add_count(accounts, "sent_at_recovery", worker->progress.sent_at_recovery);
	put_count(accounts, "tx_depth", worker->info.tx_depth);
	put_count(accounts, "max_tx_outstanding",
		  larger(get_count(accounts, "max_tx_outstanding"), stats->max_tx_outstanding));
	raise_real(accounts, "max_loop_block_ms", to_ms(worker->driver.max_block_ns));
}

static void add_reception(json_t *accounts, const struct worker *worker)
{
	const struct reception *reception = &worker->reception;
	const struct flow *flow = &worker->incoming;
	const uint64_t counted = sequence_received(&reception->sequence);
	/* Messages too short for a number are only counted, and a surplus can only be copies. */
	const uint64_t surplus = reception->size < TRACKABLE_BYTES && flow->duration_ns
					 ? excess(counted, flow->messages)
					 : 0;

	add_count(accounts, "received", counted - surplus);
	add_count(accounts, "duplicates", reception->sequence.duplicates + surplus);
	add_count(accounts, "reordered", reception->sequence.reordered);
	add_count(accounts, "corrupt", reception->corrupt);
	add_count(accounts, "rx_packets", worker->final_stats.rx_packets);
	add_count(accounts, "next_sequence", reception->sequence.next);
	put_count(accounts, "rx_depth", worker->info.rx_depth);
	raise_real(accounts, "max_gap_ms",
		   to_ms(reception_max_gap_ns(reception, flow->duration_ns)));
	raise_real(accounts, "seconds",
		   to_seconds(larger(larger(flow->duration_ns, worker->outgoing.duration_ns),
				     reception->last_ns - reception->first_ns)));
}

static void put_placement(json_t *accounts, const struct crew *crew)
{
	json_t *offer = crew_offer_with_paths(crew);
	json_t *cpus = json_array();
	double share = 0;

	json_object_update(accounts, offer);
	json_decref(offer);
	for (size_t i = 0; i < crew->count; i++) {
		share += crew->workers[i].cpu_share;
		if (crew->workers[i].cpu >= 0)
			json_array_append_new(cpus, json_integer(crew->workers[i].cpu));
	}
	json_object_set_new(accounts, "cpus", cpus);
	put_real(accounts, "cpu_percent", round(share * 1000) / 10);
	put_count(accounts, "stall_timeout_ms", crew->workers[0].info.stall_timeout_ms);
	if (crew->options->fault)
		put_text(accounts, "fault", crew->options->fault);
}

static json_t *first_of(json_t *array, size_t limit)
{
	while (json_array_size(array) > limit)
		json_array_remove(array, json_array_size(array) - 1);
	return array;
}

static void put_events(json_t *accounts, const struct crew *crew)
{
	json_t *events = json_array();
	json_t *records = json_array();
	json_t *moves = json_array();

	for (size_t i = 0; i < crew->count; i++)
		event_log_export(&crew->workers[i].events, side_name(crew->side),
				 worker_origin_ns(&crew->workers[i]), events, records, moves);
	json_object_set_new(accounts, "moves", first_of(moves, MOVES_MAX));
	json_object_set_new(accounts, "events", first_of(events, EVENTS_PER_SIDE_MAX));
	json_object_set_new(accounts, "flight_records", first_of(records, RECORDS_MAX));
}

static void put_timelines(json_t *accounts, const struct crew *crew)
{
	struct timeline received = { 0 };
	struct timeline outstanding = { .keeps_highest = true };

	for (size_t i = 0; i < crew->count; i++) {
		timeline_merge(&received, &crew->workers[i].reception.timeline);
		timeline_merge(&outstanding, &crew->workers[i].outstanding);
	}
	put_real(accounts, "peak_msgs_per_s", timeline_peak_rate(&received));
	if (crew->options->timeline) {
		json_object_set_new(accounts, "rx_timeline", timeline_encode(&received));
		json_object_set_new(accounts, "tx_timeline", timeline_encode(&outstanding));
	}
}

static json_t *histogram_bars(const struct histogram *latency)
{
	json_t *bars = json_array();
	uint64_t count = 0;

	for (size_t end = 1; end <= HISTOGRAM_BUCKETS; end++) {
		count += latency->buckets[end - 1];
		if (end % BUCKETS_PER_BAR != 0 || count == 0)
			continue;
		json_array_append_new(bars, json_pack("{sf sI}", "us",
						      (double)histogram_bucket_start_ns(end) / 1e3,
						      "count", (json_int_t)count));
		count = 0;
	}
	return bars;
}

static void put_latency(json_t *accounts, const struct crew *crew)
{
	struct histogram latency = { 0 };
	json_t *summary = json_object();

	for (size_t i = 0; i < crew->count; i++)
		histogram_merge(&latency, &crew->workers[i].exchange.latency);
	put_real(summary, "min", (double)latency.min_ns / 1e3);
	put_real(summary, "p50", (double)histogram_percentile_ns(&latency, 50) / 1e3);
	put_real(summary, "p99", (double)histogram_percentile_ns(&latency, 99) / 1e3);
	put_real(summary, "p999", (double)histogram_percentile_ns(&latency, 99.9) / 1e3);
	put_real(summary, "max", (double)latency.max_ns / 1e3);
	put_real(summary, "mean", round(histogram_mean_ns(&latency)) / 1e3);
	put_real(summary, "stdev", round(histogram_deviation_ns(&latency)) / 1e3);
	json_object_set_new(accounts, "latency_us", summary);
	json_object_set_new(accounts, "latency_histogram", histogram_bars(&latency));
}

json_t *accounts_of(const struct crew *crew)
{
	json_t *accounts = json_object();

	put_placement(accounts, crew);
	for (size_t i = 0; i < crew->count; i++) {
		add_sending(accounts, &crew->workers[i]);
		add_reception(accounts, &crew->workers[i]);
	}
	put_events(accounts, crew);
	put_timelines(accounts, crew);
	if (crew->workers[0].role->awaits_replies)
		put_latency(accounts, crew);
	return accounts;
}
