/* A rail's send ring, and what its recovery steps do with what is in it. */
#include <string.h>

#include "tests/rail/rig.h"
#include "tests/sim/cluster.h"

TEST(packets_go_out_and_come_back_with_no_peer_or_endpoint)
{
	rig_open(NULL);
	for (int round = 0; round < 50; round++) {
		rig_send(7);
		TURN_UNTIL(tx_outstanding(&rig.rail.ring) == 0);
	}
	TURN_UNTIL(rig.received == 350);
	CHECK_EQ(rig.context.stats.tx_ok, 350);
	CHECK(rail_is_working(&rig.rail) && !rail_report(&rig.rail));
	rig_close();
}

TEST(state_is_recovering_during_a_step_and_gone_without_a_device)
{
	rig_open(NULL);
	fault_start(&rig.machine, FAULT_QP_ERROR, FOR_GOOD);
	TURN_UNTIL(rail_state(&rig.rail) == UDG_RAIL_RECOVERING);
	CHECK_EQ(tx_room_for_data(&rig.rail.ring), 0);
	TURN_UNTIL(rail_is_working(&rig.rail));
	CHECK_EQ(rig.notices[RAIL_MOVED], 0);

	fault_start(&rig.machine, FAULT_DEVICE_FATAL, NS_PER_S);
	TURN_UNTIL(rail_state(&rig.rail) == UDG_RAIL_GONE);
	CHECK_EQ(rig.notices[RAIL_AHS_INVALID], 1);
	CHECK_EQ(rail_create_ah(&rig.rail, &(struct route){ 0 }, 1, 0), -ENODEV);
	TURN_UNTIL(rail_is_working(&rig.rail));
	CHECK_EQ(rig.notices[RAIL_MOVED], 1);
	rig_close();
}

TEST(address_handles_stay_bounded_while_the_tail_is_frozen)
{
	struct ah *used;

	rig_open(NULL);
	used = rig_make_ah();
	fault_start(&rig.machine, FAULT_STALL, FOR_GOOD);
	rig_write(used, 1);
	tx_ring_post(&rig.rail.ring);
	rail_retire_ah(&rig.rail, used);
	for (uint32_t i = 0; i < 10 * RIG_DEPTH; i++)
		rail_retire_ah(&rig.rail, rig_make_ah());
	rig_run_for(NS_PER_MS);
	CHECK_EQ(tx_outstanding(&rig.rail.ring), 1);
	CHECK_EQ(rig.machine.counts.paths, 2);

	TURN_UNTIL(rig.events[UDG_EVENT_RECOVERED]);
	CHECK_EQ(rig.machine.counts.paths, 1);
	rig_close();
}

/* A reset does not cure a wedge, so whatever followed it into the queue would be lost. */
TEST(a_step_that_fails_costs_no_packet_that_was_waiting)
{
	rig_open(NULL);
	fault_start(&rig.machine, FAULT_WEDGE, FOR_GOOD);
	rig_send(1);
	rig_write(rig.ah, 5);
	TURN_UNTIL(rig.events[UDG_EVENT_RECOVERED]);
	CHECK_EQ(rig.latest[UDG_EVENT_RECOVERED].attempts, 2);
	CHECK_EQ(rig.notices[RAIL_UNSENT], 5);
	CHECK_EQ(rig.context.stats.tx_unknown, 1);
	CHECK_EQ(rig.context.stats.tx_ok + rig.context.stats.tx_failed, 0);
	rig_close();
}

#define FAILED_SEND_STATUS 4u
#define FAILED_SEND_VENDOR_ERR 0x53u

static int poll_with_syndromes(struct device *device, struct tx_completion *completions,
			       uint32_t max)
{
	const int count = nic_poll_send(device, completions, max);

	for (int i = 0; i < count; i++) {
		if (completions[i].status == TX_STATUS_FAILED) {
			completions[i].detail = FAILED_SEND_STATUS;
			completions[i].vendor_err = FAILED_SEND_VENDOR_ERR;
		}
	}
	return count;
}

TEST(report_carries_the_status_and_vendor_error_of_the_failed_send_only)
{
	static struct device_ops ops;

	rig_open(NULL);
	ops = *rig.machine.serving->device.ops;
	ops.poll_send = poll_with_syndromes;
	rig.machine.serving->device.ops = &ops;
	rig_survive(FAULT_SEND_ERROR);
	CHECK_EQ(rail_report(&rig.rail)->error_status, FAILED_SEND_STATUS);
	CHECK_EQ(rail_report(&rig.rail)->vendor_err, FAILED_SEND_VENDOR_ERR);
	rig_survive(FAULT_STALL);
	CHECK_EQ(rail_report(&rig.rail)->error_status | rail_report(&rig.rail)->vendor_err, 0);
	rig_close();
}

/* With no shared receive queue, a drain ends only when its flushed receives have been polled. */
TEST(slow_callbacks_do_not_turn_a_reset_into_a_rebuild)
{
	struct quirks quirks = usual_quirks;

	quirks.shared_receive_queue = false;
	rig_open(&quirks);
	fault_start(&rig.machine, FAULT_STALL, FOR_GOOD);
	rig_send(1);
	while (world.now_ns < rig.latest[UDG_EVENT_FAULT].time_ns + NS_PER_S ||
	       !rig.events[UDG_EVENT_FAULT])
		rig_attend();
	TURN_UNTIL(rig.events[UDG_EVENT_RECOVERED]);
	CHECK_EQ(rig.latest[UDG_EVENT_RECOVERED].step, UDG_STEP_RESET);
	rig_close();
}

TEST(trains_that_are_being_delivered_outlast_a_reopen)
{
	const struct rx_train *train = rig.rail.received.trains;
	uint8_t expected[64];

	rig_open(NULL);
	rig_send(3);
	world_run_for(NS_PER_MS);
	CHECK_EQ(rail_receive(&rig.rail, RAIL_RECEIVE_BATCH), 3);
	fault_start(&rig.machine, FAULT_DEVICE_FATAL, 0);
	for (int turn = 0; turn < 100; turn++)
		rig_attend();
	CHECK_EQ(rig.context.stats.reopens, 1);
	CHECK_EQ(rig.machine.counts.open_nics, 2);
	memset(expected, 2, sizeof(expected));
	CHECK_EQ(memcmp(train[2].data, expected, sizeof(expected)), 0);
	rail_receive_done(&rig.rail);
	TURN_UNTIL(rig.machine.counts.open_nics == 1);
	rig_close();
}

TEST(close_at_any_point_of_a_recovery_leaves_nothing_and_ends_every_send)
{
	static const enum fault faults[] = { FAULT_QP_ERROR, FAULT_CQ_ERROR, FAULT_PKEY_CHANGE,
					     FAULT_DEVICE_FATAL };
	const struct udg_stats *stats = &rig.context.stats;

	for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
		for (int turns = 0; turns < 30; turns++) {
			rig_open(NULL);
			rig_send(4);
			fault_start(&rig.machine, faults[i], 0);
			for (int turn = 0; turn < turns; turn++)
				rig_turn();
			rig_close();
			CHECK_EQ(stats->tx_ok + stats->tx_unknown + stats->tx_failed, 4);
		}
	}
}
