/* `udperf doctor HOST`: a short latency test against a server, for what it shows of each path. */
#ifndef UDPERF_DOCTOR_VISIT_H
#define UDPERF_DOCTOR_VISIT_H

#include <jansson.h>

#include "tools/udperf/cli/options.h"

/* Adds `remote`: {host, paths, reason, lost, error}. */
void visit_server(json_t *report, const struct options *options);

#endif
