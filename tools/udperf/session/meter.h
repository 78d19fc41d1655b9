/* Turns running totals into the figures of one interval, under the keys of a report. */
#ifndef UDPERF_SESSION_METER_H
#define UDPERF_SESSION_METER_H

#include "tools/udperf/cli/options.h"
#include "tools/udperf/run/progress.h"

/* Set `start_ns`, and the rest to zero. */
struct meter {
	uint64_t start_ns;
	struct progress last;
};

/* `total` is what has been received so far, stamped with the clock of the side that counted. */
json_t *meter_read(struct meter *meter, const struct progress *total,
		   const struct options *options);

#endif
