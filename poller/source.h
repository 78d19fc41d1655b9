/* What can wake a poller: one of these descriptors, or its deadline. */
#ifndef UDGRAM_POLLER_SOURCE_H
#define UDGRAM_POLLER_SOURCE_H

#include <stdbool.h>
#include <stdint.h>

#define POLLER_NEVER UINT64_MAX

enum poller_source {
	POLLER_SOURCE_WAKE, /* fires only after arm(); busy polling ignores it */
	POLLER_SOURCE_EVENTS,
	POLLER_SOURCE_JOBS,
	POLLER_SOURCE_COUNT
};

#endif
