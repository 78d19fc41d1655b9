/*
 * A plan as the fault device sees it. Helper threads may read the clock and use the atomics; all
 * the rest belongs to the loop's thread.
 */
#ifndef UDGRAM_DEVICE_FAULT_PLAN_STATE_H
#define UDGRAM_DEVICE_FAULT_PLAN_STATE_H

#include <stdatomic.h>

#include "transport/device/fault/schedule.h"
#include "transport/support/clock.h"

struct fault_plan {
	struct fault_plans *all;
	uint64_t *deadline_ns; /* of its device, from the first operation until it is shut down */
	struct clock clock;
	struct fault_schedule schedule;
	uint64_t drop_chance;
	uint64_t dup_chance;
	uint64_t reorder_chance;
	uint64_t delay_ns;
	/* Apart, so that when control packets are sent does not change what happens to the data. */
	uint64_t data_random;
	uint64_t control_random;
	_Atomic uint64_t registration_limit;
	_Atomic uint64_t gone_until_ns; /* no device opens before this */
	_Atomic uint64_t hung_until_ns; /* no control verb returns before this */
	_Atomic bool needs_delay_line;	/* dup, reorder or delay has been set */
};

/* Starts the clock of every rail. */
void fault_plan_first_data(struct fault_plan *plan);

/* BLOCKING. Sleeps until no firmware-hang is in force. On a virtual clock it returns at once. */
void fault_plan_await_firmware(const struct fault_plan *plan);

/* What the fabric does to one packet. */
struct packet_fate {
	bool drop;
	bool duplicate;
	bool reorder;
};

static inline bool fault_plan_copies_packets(const struct fault_plan *plan)
{
	return plan->dup_chance | plan->reorder_chance | plan->delay_ns;
}

static inline bool fault_plan_has_bad_fabric(const struct fault_plan *plan)
{
	return plan->drop_chance | plan->dup_chance | plan->reorder_chance | plan->delay_ns;
}

struct packet_fate fault_plan_draw(struct fault_plan *plan, bool is_data);

static inline bool fault_is_active(const struct fault_plan *plan, enum fault_kind kind)
{
	return fault_schedule_active(&plan->schedule) & FAULT_BIT(kind);
}

/* Whether it has a length that is not yet over. */
static inline bool fault_is_timed(const struct fault_plan *plan, enum fault_kind kind)
{
	return plan->schedule.timed & FAULT_BIT(kind);
}

#endif
