#ifndef UDPERF_REPORT_METRICS_H
#define UDPERF_REPORT_METRICS_H

#include <stdbool.h>
#include <udgram.h>

/* Replaces the file in one step, so that a collector never reads half of it. */
bool metrics_write(const char *path, const char *side, const struct udg_stats *stats, size_t count,
		   struct udg_error *error);

#endif
