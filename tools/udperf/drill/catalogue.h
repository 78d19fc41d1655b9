/* Every kind of fault, and what the library promises to do about it. */
#ifndef UDPERF_DRILL_CATALOGUE_H
#define UDPERF_DRILL_CATALOGUE_H

#include <stdbool.h>

#include "tools/udperf/cli/options.h"

struct fault_kind {
	const char *name;
	const char *usual;    /* what follows the name in the spec, unless the user gives more */
	enum udg_cause cause; /* none: sends still complete, so it must raise no alarm */
	uint32_t steps;	      /* a bit for each enum udg_step that may end it */
	const char *symptom;  /* a key of the report that shows that a fabric's fault struck */
};

/* A fault on the first of several rails, which traffic must leave and come back to. */
struct failover {
	const char *name;
	struct cue cues[3];
};

struct drill {
	const char *given;	       /* as the user wrote it */
	const struct fault_kind *kind; /* NULL for a failover */
	const struct failover *failover;
	char spec[128];
	bool is_usual;
	uint64_t script_ns; /* from first data until the fault, as written, is over */
};

#define FAULT_KIND_COUNT 16
#define FAILOVER_COUNT 3

extern const struct fault_kind fault_kinds[FAULT_KIND_COUNT];
extern const struct failover failovers[FAILOVER_COUNT];

/* Takes the name of a kind or of a failover, or one item of a fault spec. */
bool drill_parse(struct drill *drill, const char *text, struct udg_error *error);

#endif
