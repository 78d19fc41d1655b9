/* The columns of ib_send_bw and ib_send_lat, for scripts that read them. */
#ifndef UDPERF_REPORT_PERFTEST_H
#define UDPERF_REPORT_PERFTEST_H

#include <jansson.h>

#include "tools/udperf/cli/options.h"

void perftest_print_heading(const json_t *heading, const struct options *options);
void perftest_print_row(const json_t *report, const struct options *options);
void perftest_print_rule(void);

#endif
