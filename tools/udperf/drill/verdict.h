#ifndef UDPERF_DRILL_VERDICT_H
#define UDPERF_DRILL_VERDICT_H

#include <jansson.h>

#include "tools/udperf/drill/catalogue.h"

/*
 * Checks the promises against a bandwidth test's report, and adds "fault", "spec" and "passed" to
 * it; "reason" if it failed; and "step", "detect_ms" and "recover_ms" if the fault was noticed.
 */
void drill_judge(const struct drill *drill, json_t *report);

#endif
