/* The test that a client asks for, and the bounds that a server puts on it. No I/O. */
#ifndef UDPERF_CONTROL_PLAN_H
#define UDPERF_CONTROL_PLAN_H

#include <jansson.h>

#include "tools/udperf/cli/options.h"

json_t *plan_encode(const struct options *options);

/* `options` holds the server's own on entry, and those of the test on success. */
bool plan_decode(const json_t *plan, struct options *options, struct udg_error *error);

#endif
