/* Firmware that does not answer, and queue pairs that refuse both RESET and destruction. */
#include <string.h>

#include "tests/rail/rig.h"
#include "tests/sim/cluster.h"

TEST(a_command_that_misses_its_deadline_ends_in_a_reopen)
{
	uint64_t asked_ns;

	rig_open(NULL);
	fault_start(&rig.machine, FAULT_FIRMWARE_HANG, 10 * NS_PER_S);
	fault_start(&rig.machine, FAULT_QP_ERROR, FOR_GOOD);
	asked_ns = world.now_ns;
	TURN_UNTIL(rail_state(&rig.rail) == UDG_RAIL_GONE);
	CHECK_GE(world.now_ns - asked_ns, CONTROL_TIMEOUT_NS);
	CHECK_LE(world.now_ns - asked_ns, CONTROL_TIMEOUT_NS + NS_PER_MS);
	TURN_UNTIL(rail_is_working(&rig.rail));
	CHECK_EQ(rig.latest[UDG_EVENT_RECOVERED].step, UDG_STEP_REOPEN);
	TURN_UNTIL(rig.machine.counts.open_nics == 1);
	rig_close();
}

/* The loop may be the first of the process's threads to run again. */
TEST(time_that_a_stopped_process_did_not_see_does_not_count_against_a_command)
{
	rig_open(NULL);
	rig.jobs_are_held = true;
	fault_start(&rig.machine, FAULT_QP_ERROR, FOR_GOOD);
	TURN_UNTIL(worker_waiting(rig.context.worker, JOB_LANE_COMMAND));
	world_run_for(100 * CONTROL_TIMEOUT_NS);
	rig_run_for(CONTROL_TIMEOUT_NS / 2);
	rig.jobs_are_held = false;
	TURN_UNTIL(rig.events[UDG_EVENT_RECOVERED]);
	CHECK_EQ(rig.latest[UDG_EVENT_RECOVERED].step, UDG_STEP_RESET);
	rig_close();
}

static void open_with_undying_qps(void)
{
	struct quirks quirks = usual_quirks;

	quirks.frozen_qps_never_die = true;
	rig_open(&quirks);
}

TEST(memory_of_a_qp_that_will_not_die_is_counted_and_never_reused)
{
	const uint8_t *stuck;
	uint8_t before[64];

	open_with_undying_qps();
	stuck = rig.rail.ring.write;
	fault_start(&rig.machine, FAULT_FREEZE, FOR_GOOD);
	rig_send(1);
	memcpy(before, stuck, sizeof(before));
	TURN_UNTIL(rig.machine.counts.undead_qps && rail_is_working(&rig.rail));
	CHECK_EQ(rig.context.stats.leaked_bytes, rail_arena(&rig.rail)->length);

	/* The next rebuild takes the first bank that is free, which must not be that one. */
	for (int round = 0; round < 3; round++) {
		rig_survive(FAULT_CQ_ERROR);
		rig_send(8);
		TURN_UNTIL(tx_outstanding(&rig.rail.ring) == 0);
		CHECK_EQ(memcmp(stuck, before, sizeof(before)), 0);
	}
	rig_close();
	CHECK_EQ(memcmp(stuck, before, sizeof(before)), 0);
}

TEST(recovery_goes_on_by_a_reopen_once_every_bank_is_leaked)
{
	uint64_t arena_bytes;

	open_with_undying_qps();
	arena_bytes = rail_arena(&rig.rail)->length;
	for (uint32_t bank = 1; bank < ARENA_BANKS_MAX; bank++) {
		rig_survive(FAULT_FREEZE);
		CHECK_EQ(rig.latest[UDG_EVENT_RECOVERED].step, UDG_STEP_REBUILD);
	}
	rig_survive(FAULT_FREEZE);
	CHECK_EQ(rig.latest[UDG_EVENT_RECOVERED].step, UDG_STEP_REOPEN);
	CHECK_EQ(rig.machine.counts.undead_qps, ARENA_BANKS_MAX);
	CHECK_EQ(rig.context.stats.leaked_bytes, arena_bytes);
	rig.ah = rig_make_ah();
	rig_send(3);
	TURN_UNTIL(rig.received == 3);
	rig_close();
}

TEST(memory_lent_to_a_qp_that_will_not_die_gets_its_outcome_only_at_close)
{
	static const uint8_t memory[100];
	struct parcel parcel;

	open_with_undying_qps();
	fault_start(&rig.machine, FAULT_FREEZE, FOR_GOOD);
	rig_lend(&parcel, memory, sizeof(memory));
	TURN_UNTIL(rig.context.stats.leaked_bytes);
	rig_run_for(NS_PER_S);
	CHECK_EQ(parcel.outcomes, 0);
	rig_close();
	CHECK_EQ(parcel.outcomes, 1);
	CHECK_EQ(parcel.outcome, UDG_OUTCOME_UNKNOWN);
	CHECK_EQ(parcel.error, -ECANCELED);
}
