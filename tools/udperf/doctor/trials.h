/* What doctor tries for real. Nothing leaves the machine. */
#ifndef UDPERF_DOCTOR_TRIALS_H
#define UDPERF_DOCTOR_TRIALS_H

#include <jansson.h>

#include "tools/udperf/cli/options.h"

/* Adds `loopback` to a surveyed report: an endpoint on each usable port sends to itself. */
void trial_loopback(json_t *report, const struct options *options);

/* Adds `probe_mr`. Progress goes to standard error. */
void trial_registration(json_t *report, const struct options *options);

#endif
