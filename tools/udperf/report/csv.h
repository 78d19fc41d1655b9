/* A column is named after its JSON key, with a dot for a key within an object. */
#ifndef UDPERF_REPORT_CSV_H
#define UDPERF_REPORT_CSV_H

#include <jansson.h>

#include "tools/udperf/cli/options.h"

void csv_print_columns(enum command command);

/* What the report lacks is left empty. */
void csv_print_row(const json_t *report, enum command command);

#endif
