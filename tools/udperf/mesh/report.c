#include "tools/udperf/mesh/report.h"

#include <string.h>

#include "tools/udperf/commands.h"
#include "tools/udperf/html/html.h"
#include "tools/udperf/measure/paths.h"
#include "tools/udperf/mesh/text.h"
#include "tools/udperf/support/console.h"
#include "tools/udperf/support/json.h"
#include "tools/udperf/support/units.h"

static const char *const state_names[] = {
	[RANK_MISSING] = "missing", [RANK_RUNNING] = "running", [RANK_FINISHED] = "finished",
	[RANK_FAILED] = "failed",   [RANK_DIED] = "died",	[RANK_SILENT] = "silent",
};

static const char *pattern_name(const struct mesh_plan *plan)
{
	return plan->incast ? "incast" : "all-to-all";
}

static uint32_t first_backends(const struct mesh_results *results)
{
	uint32_t backends = 0;

	for (uint32_t rank = 0; rank < results->plan.ranks; rank++)
		backends |= results->ranks[rank].first_backends;
	return backends;
}

void report_announce(const struct mesh_results *results, const struct options *options)
{
	const struct mesh_plan *plan = &results->plan;
	char length[64];

	if (plan->iterations)
		string_format(length, sizeof(length), "%s for each pair",
			      show_count(plan->iterations).text);
	else
		string_format(length, sizeof(length), "for %s",
			      show_time(to_seconds(plan->duration_ns)).text);
	console_line(options->format == FORMAT_TEXT ? stdout : stderr, TONE_STRONG,
		     "mesh: %s among %u ranks on %s, %s%s messages, %s", pattern_name(plan),
		     results_count(results, RANK_RUNNING), backends_name(first_backends(results)),
		     show_bytes(plan->size).text, plan->reliable ? " reliable" : "", length);
}

/* What a rank never reported is null, not zero. */
static void put_if_known(json_t *object, const char *key, uint64_t value, bool known)
{
	json_object_set_new(object, key, known ? json_integer((json_int_t)value) : json_null());
}

static json_t *describe_pair(const struct mesh_results *results, uint32_t from, uint32_t to)
{
	const struct pair_result *pair = results_pair(results, from, to);
	const bool from_known = results->ranks[from].state == RANK_FINISHED;
	const bool to_known = results->ranks[to].state == RANK_FINISHED;
	const bool measured = from_known && to_known;
	const double rate = pair_rate(pair);
	json_t *entry = json_object();

	put_count(entry, "from", from);
	put_count(entry, "to", to);
	json_object_set_new(entry, "backend",
			    measured ? json_string(backends_name(pair_backends(pair)))
				     : json_null());
	json_object_set(entry, "path", pair->path ? pair->path : json_null());
	put_if_known(entry, "sent", pair->sent, from_known);
	put_if_known(entry, "received", pair->received, to_known);
	put_if_known(entry, "lost", pair_lost(pair), measured);
	put_if_known(entry, "retransmits", pair->retransmits, from_known);
	put_if_known(entry, "duplicates", pair->duplicates, to_known);
	put_if_known(entry, "reordered", pair->reordered, to_known);
	put_if_known(entry, "corrupt", pair->corrupt, to_known);
	json_object_set_new(entry, "msgs_per_s", measured ? json_real(rate) : json_null());
	json_object_set_new(entry, "gbits_per_s",
			    measured ? json_real(rate * results->plan.size * 8 / 1e9)
				     : json_null());
	return entry;
}

static void put_pairs(json_t *report, const struct mesh_results *results)
{
	const struct pair_totals totals = results_total(results, EVERY_RANK, EVERY_RANK);
	json_t *pairs = json_array();

	put_text(report, "backend",
		 backends_name(totals.backends ? totals.backends : first_backends(results)));
	put_real(report, "seconds", totals.seconds);
	put_count(report, "sent", totals.sent);
	put_count(report, "received", totals.sent - totals.lost);
	put_count(report, "lost", totals.lost);
	put_real(report, "msgs_per_s", totals.rate);
	put_real(report, "gbits_per_s", totals.rate * results->plan.size * 8 / 1e9);
	for (uint32_t from = 0; from < results->plan.ranks; from++) {
		for (uint32_t to = 0; to < results->plan.ranks; to++) {
			if (plan_has_pair(&results->plan, from, to))
				json_array_append_new(pairs, describe_pair(results, from, to));
		}
	}
	json_object_set_new(report, "pairs", pairs);
}

static json_t *describe_rank(const struct mesh_results *results, uint32_t rank)
{
	const struct rank_result *result = &results->ranks[rank];
	json_t *node = json_object();
	char address[HOST_CAPACITY] = "";

	if (result->data_port)
		join_host(address, sizeof(address), result->data_host, result->data_port);
	put_count(node, "rank", rank);
	put_text(node, "host", result->host);
	put_text(node, "address", address);
	put_text(node, "backend", result->backend);
	put_text(node, "device", result->device);
	put_text(node, "state", state_names[result->state]);
	put_count(node, "stalls", result->stalls);
	put_count(node, "recoveries", result->recoveries);
	put_text(node, "reason", result->reason);
	return node;
}

static json_t *describe_mesh(const struct mesh_results *results, const struct verdict *verdict)
{
	json_t *report = json_object();
	json_t *stalls = json_array();
	json_t *nodes = json_array();

	for (uint32_t rank = 0; rank < results->plan.ranks; rank++) {
		json_array_append_new(stalls,
				      json_integer((json_int_t)results->ranks[rank].stalls));
		json_array_append_new(nodes, describe_rank(results, rank));
	}
	put_count(report, "version", REPORT_VERSION);
	put_text(report, "test", "mesh");
	put_text(report, "pattern", pattern_name(&results->plan));
	put_count(report, "ranks", results->plan.ranks);
	put_count(report, "size", results->plan.size);
	put_flag(report, "reliable", results->plan.reliable);
	put_flag(report, "interrupted", results->interrupted);
	put_text(report, "verdict", verdict->text);
	json_object_set_new(report, "suspect",
			    verdict->suspect == NO_SUSPECT
				    ? json_null()
				    : describe_rank(results, verdict->suspect));
	json_object_set_new(report, "stalls", stalls);
	json_object_set_new(report, "nodes", nodes);
	put_pairs(report, results);
	json_object_set(report, "moves", results->moves);
	json_object_set(report, "events", results->events);
	json_object_set(report, "flight_records", results->flight_records);
	return report;
}

static void print_csv(const json_t *report)
{
	static const char *const columns[] = { "from",	  "to",		 "sent",	"received",
					       "lost",	  "retransmits", "duplicates",	"reordered",
					       "corrupt", "msgs_per_s",	 "gbits_per_s", "backend" };
	const json_t *pairs = json_object_get(report, "pairs");

	for (size_t column = 0; column < COUNT_OF(columns); column++)
		printf("%s%s", column ? "," : "", columns[column]);
	putchar('\n');
	for (size_t row = 0; row < json_array_size(pairs); row++) {
		for (size_t column = 0; column < COUNT_OF(columns); column++) {
			const json_t *cell =
				json_object_get(json_array_get(pairs, row), columns[column]);

			fputs(column ? "," : "", stdout);
			if (!json_is_null(cell))
				json_dumpf(cell, stdout, JSON_ENCODE_ANY | JSON_REAL_PRECISION(10));
		}
		putchar('\n');
	}
}

static bool write_page(const char *path, const json_t *report)
{
	const int result = html_report_write(path, report);

	if (result < 0)
		console_error("cannot write the report to %s: %s", path, strerror(-result));
	return result == 0;
}

int report_deliver(struct mesh_results *results, const struct options *options)
{
	const uint32_t finished = results_count(results, RANK_FINISHED);
	bool written = true;
	struct verdict verdict;

	verdict_reach(results, &verdict);
	if (finished == 0) {
		console_error("no rank could run. %s", verdict.text);
		return STATUS_FAILED;
	}
	if (options->format == FORMAT_TEXT)
		text_print(results, &verdict);
	if (options->format != FORMAT_TEXT || options->report_path) {
		json_t *report = describe_mesh(results, &verdict);

		if (options->format == FORMAT_JSON)
			print_json(report);
		if (options->format == FORMAT_CSV) {
			print_csv(report);
			console_line(stderr, TONE_PLAIN, "%s", verdict.text);
		}
		if (options->report_path)
			written = write_page(options->report_path, report);
		json_decref(report);
	}
	return written && finished == results->plan.ranks ? STATUS_RAN : STATUS_FAILED;
}
