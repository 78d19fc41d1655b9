/* The text that names faults, such as "stall@500ms/1s,drop=1%". See docs/fault-injection.md. */
#ifndef UDGRAM_DEVICE_FAULT_SPEC_H
#define UDGRAM_DEVICE_FAULT_SPEC_H

#include <udgram.h>

#define FAULT_SPEC_LENGTH_MAX 1024u
#define FAULT_RULES_MAX 32u
#define FAULT_RAILS_MAX 12u
#define FAULT_CERTAIN UINT64_C(1000000000) /* the chance of 100% */

/* Faults that happen at a time. */
enum fault_kind {
	FAULT_STALL,
	FAULT_CQE_HOLD,
	FAULT_WEDGE,
	FAULT_EVENT_LOST,
	FAULT_SEND_ERROR,
	FAULT_QP_ERROR,
	FAULT_CQ_ERROR,
	FAULT_PORT_DOWN,
	FAULT_GID_CHANGE,
	FAULT_DEVICE_FATAL,
	FAULT_FIRMWARE_HANG,
	FAULT_KIND_COUNT
};

/* Faults that have a value, and hold until it is set again. */
enum fault_setting {
	FAULT_DROP, /* these three are chances */
	FAULT_DUP,
	FAULT_REORDER,
	FAULT_DELAY,	 /* in nanoseconds */
	FAULT_REG_LIMIT, /* in bytes */
	FAULT_SETTING_COUNT
};

/* For sets of kinds, or of settings. */
#define FAULT_BIT(number) (1u << (number))

struct fault_rule {
	enum fault_kind kind;
	uint64_t start_ns;
	uint64_t length_ns; /* zero: until the step that cures it */
	uint64_t period_ns; /* zero: once */
};

struct fault_spec {
	struct fault_rule rules[FAULT_RULES_MAX];
	uint32_t rule_count;
	uint32_t given; /* the set of `values` that it names */
	uint64_t values[FAULT_SETTING_COUNT];
	uint32_t rails_needed; /* one more than the highest rail that the text names */
};

/*
 * Gives the faults that hit one rail: those that name it, and those that name none. Returns zero or
 * -EINVAL. A text that is empty or all blanks names no fault.
 */
int fault_spec_parse(const char *text, uint32_t rail, struct fault_spec *spec,
		     struct udg_error *error);

const char *fault_kind_name(enum fault_kind kind);

#endif
