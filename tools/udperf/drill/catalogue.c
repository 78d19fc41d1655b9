#include "tools/udperf/drill/catalogue.h"

#include <string.h>

#include "tools/udperf/cli/values.h"
#include "tools/udperf/support/util.h"

#define BY(step) (1U << UDG_STEP_##step)

const struct fault_kind fault_kinds[] = {
	{ "stall", "@100ms", UDG_CAUSE_STALL, BY(RESET), NULL },
	{ "cqe-hold", "@100ms", UDG_CAUSE_STALL, BY(REBUILD), NULL },
	{ "wedge", "@100ms", UDG_CAUSE_STALL, BY(REBUILD), NULL },
	{ "event-lost", "@100ms", UDG_CAUSE_LOST_WAKEUP, BY(POLL), NULL },
	/* On mlx5 it ends the direct path, which takes a rebuild. */
	{ "send-error", "@100ms", UDG_CAUSE_SEND_ERROR, BY(RESUME) | BY(REBUILD), NULL },
	{ "qp-error", "@100ms", UDG_CAUSE_QP_ERROR, BY(RESET), NULL },
	{ "cq-error", "@100ms", UDG_CAUSE_CQ_ERROR, BY(REBUILD), NULL },
	{ "port-down", "@100ms+300ms", UDG_CAUSE_PORT_DOWN, BY(WAIT) | BY(RESUME) | BY(RESET),
	  NULL },
	{ "gid-change", "@100ms", UDG_CAUSE_ADDRESS_CHANGE, BY(RESUME), NULL },
	{ "device-fatal", "@100ms", UDG_CAUSE_DEVICE_FATAL, BY(REOPEN), NULL },
	{ "firmware-hang", "@100ms", UDG_CAUSE_NONE, 0, NULL },
	{ "drop", "=5%", UDG_CAUSE_NONE, 0, "lost" },
	{ "dup", "=5%", UDG_CAUSE_NONE, 0, "duplicates" },
	{ "reorder", "=5%", UDG_CAUSE_NONE, 0, "reordered" },
	{ "delay", "=20ms", UDG_CAUSE_NONE, 0, NULL },
	{ "reg-limit", "=1M", UDG_CAUSE_NONE, 0, NULL },
};

#define ONSET (100 * MILLISECOND)

/* Silent loss lasts long enough to be noticed on a loaded machine. */
const struct failover failovers[] = {
	{ "failover-port", { { ONSET, "port-down@0s+300ms:rail=0" } } },
	{ "failover-stall", { { ONSET, "stall@0s:rail=0" } } },
	{ "failover-loss", { { ONSET, "drop=100%:rail=0" }, { ONSET + SECOND, "drop=0:rail=0" } } },
};

static const struct fault_kind *kind_named(const char *name, size_t length)
{
	for (size_t i = 0; i < FAULT_KIND_COUNT; i++) {
		if (strncmp(fault_kinds[i].name, name, length) == 0 && !fault_kinds[i].name[length])
			return &fault_kinds[i];
	}
	return NULL;
}

static bool refuse_kind(const char *text, struct udg_error *error)
{
	(void)fail(error,
		   "no fault is called '%.64s'; give each as an argument of its own, from:", text);
	for (size_t i = 0; i < FAULT_KIND_COUNT; i++)
		string_append(error->message, sizeof(error->message), " %s", fault_kinds[i].name);
	for (size_t i = 0; i < FAILOVER_COUNT; i++)
		string_append(error->message, sizeof(error->message), " %s", failovers[i].name);
	return false;
}

bool drill_parse(struct drill *drill, const char *text, struct udg_error *error)
{
	const size_t length = strcspn(text, "@=");
	const struct fault_kind *kind = kind_named(text, length);

	for (size_t i = 0; i < FAILOVER_COUNT; i++) {
		if (strcmp(text, failovers[i].name) != 0)
			continue;
		*drill = (struct drill){ .given = text,
					 .failover = &failovers[i],
					 .script_ns = SECOND };
		string_format(drill->spec, sizeof(drill->spec), "%s", failovers[i].cues[0].spec);
		return true;
	}
	if (!kind || strchr(text, ',') || strlen(text) >= sizeof(drill->spec))
		return refuse_kind(text, error);
	*drill = (struct drill){ .given = text, .kind = kind, .is_usual = !text[length] };
	string_format(drill->spec, sizeof(drill->spec), "%s%s", text,
		      drill->is_usual ? kind->usual : "");
	drill->script_ns = time_in_spec(drill->spec, "@") + time_in_spec(drill->spec, "+");
	return udg_fault_check(drill->spec, error) == 0;
}
