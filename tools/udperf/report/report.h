/* The report of one test. It is built as JSON, and every format is printed from that. */
#ifndef UDPERF_REPORT_REPORT_H
#define UDPERF_REPORT_REPORT_H

#include <jansson.h>

#include "tools/udperf/cli/options.h"

/* Keeps a side's accounts within one control message. */
#define EVENTS_PER_SIDE_MAX 4096

/* The keys that say what is being run. The arguments are each side's offer or accounts. */
json_t *report_heading(const struct options *options, const json_t *client, const json_t *server);

/*
 * Merges two sides' accounts. In place of accounts that never came, pass that side's offer: what
 * only it could have counted is then left out.
 */
json_t *report_merge(const struct options *options, const json_t *client, const json_t *server);

/* Sets "msgs_per_s" and "gbits_per_s". */
void report_put_rates(json_t *report, double msgs_per_s, uint64_t size);

#endif
