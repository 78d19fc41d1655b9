/* Counters in the middle of a test, for live lines and for deciding that a drill has seen enough.
 */
#ifndef UDPERF_RUN_PROGRESS_H
#define UDPERF_RUN_PROGRESS_H

#include <jansson.h>
#include <stdint.h>

struct progress {
	uint64_t at_ns; /* on the clock of the side that counted */
	uint64_t sent;
	uint64_t received;
	uint64_t missing;    /* overtaken by a later message, and not come since */
	uint64_t latency_ns; /* the sum over all that was received */
	uint64_t recoveries; /* lost wake-ups included */
	uint64_t open_faults;
	uint64_t sent_at_recovery;
	uint64_t sent_at_return; /* zero unless the last move was to the first rail */
};

void progress_add(struct progress *sum, const struct progress *part);

/* Only what the other side has use for: the time and the reception. */
json_t *progress_encode(const struct progress *progress);
struct progress progress_decode(const json_t *encoded);

#endif
