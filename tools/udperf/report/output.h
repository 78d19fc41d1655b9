/* Everything that one client, or a server for one client, prints; in the format asked for. */
#ifndef UDPERF_REPORT_OUTPUT_H
#define UDPERF_REPORT_OUTPUT_H

#include <jansson.h>

#include "tools/udperf/cli/options.h"

/* All zero to begin with. */
struct output {
	struct options options; /* of the latest test; set them before it can give a notice */
	json_t *reports;	/* NULL until a test has started */
	uint32_t backends;	/* that the heading named */
	bool lines_since_heading;
};

void output_start(struct output *output, const json_t *heading);

/* How often output_interval() has something to show; zero for never. */
uint64_t output_interval_ns(const struct options *options);
void output_interval(struct output *output, const json_t *interval);
void output_notice(struct output *output, const json_t *notice, const char *side);

/* Takes over the report. */
void output_report(struct output *output, json_t *report);

/* Prints what had to wait for the last test, and writes --report. */
bool output_finish(struct output *output);

/* Writes --report, if it was given; or prints why it cannot. */
bool output_write_page(const json_t *report, const struct options *options);

#endif
