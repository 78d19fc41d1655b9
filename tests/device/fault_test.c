/* Each fault that has a start time: what the device appears to do, and what cures it. */
#include <errno.h>

#include "tests/device/rig.h"
#include "transport/device/fault/wrapper.h"

#define MS NS_PER_MS

static struct rig *a;
static struct rig *b;
static const struct device_path *path;

static void open_pair(const char *fault)
{
	a = rig_open(&(struct rig_options){ .fault = fault });
	b = rig_open(NULL);
	path = rig_path(a, b);
}

static void check_healthy(void)
{
	const uint32_t good = a->outcomes[TX_STATUS_OK] + 2;
	const uint32_t received = b->received + 1;

	rig_probe(a);
	rig_post(a, path, 1, 64);
	TURN_UNTIL(a->outcomes[TX_STATUS_OK] == good && b->received == received);
	CHECK_EQ(rig_state(a).qp, QP_STATE_READY);
}

static void check_frozen(void)
{
	const uint64_t tail = a->tail;
	const uint32_t received = b->received;

	rig_probe(a);
	rig_post(a, path, 4, 64);
	rigs_linger();
	CHECK_EQ(a->tail, tail);
	CHECK_EQ(b->received, received);
}

RIG_TEST(the_clock_starts_with_data_and_not_with_a_probe_or_a_greeting)
{
	a = rig_open(&(struct rig_options){ .fault = "stall@100ms", .framed = true });
	path = rig_path(a, a);
	rig_probe(a);
	rig_post(a, path, 1, 64);
	TURN_UNTIL(a->received == 1);
	CHECK(a->device->deadline_ns == TIME_NEVER);

	open_pair("stall@100ms");
	rig_post(b, rig_path(b, a), 1, 64);
	TURN_UNTIL(a->received == 1);
	CHECK_EQ(a->device->deadline_ns, rig_now_ns + 100 * MS);
	rig_now_ns += 100 * MS - 1;
	check_healthy();
	rig_now_ns += 1;
	check_frozen();
}

RIG_TEST(a_stall_holds_sends_until_a_drain_flushes_them_and_a_reset_cures_it)
{
	open_pair("stall@0");
	rig_post(a, path, 1, 64);
	check_frozen();
	CHECK_EQ(rig_state(a).qp, QP_STATE_READY);
	rig_reset(a);
	CHECK_EQ(a->outcomes[TX_STATUS_FLUSHED], 6);
	check_healthy();
	CHECK_EQ(b->received, 1);
}

RIG_TEST(a_stalled_queue_takes_no_more_than_its_depth)
{
	int error = 0;

	open_pair("stall@0");
	rig_post(a, path, RIG_DEPTH, 64);
	CHECK_EQ(DEVICE_CALL(a, post_send, a->descs, 1, a->head, &error), 0);
	CHECK_EQ(error, -ENOMEM);
}

RIG_TEST(held_sends_go_on_by_themselves_when_the_length_is_over)
{
	open_pair("stall@0+1s");
	rig_post(a, path, 1, 64);
	rig_reset(a);
	check_frozen();
	rig_rebuild(a);
	check_frozen();
	CHECK_EQ(a->device->deadline_ns, rig_now_ns + NS_PER_S);
	rig_now_ns += NS_PER_S;
	TURN_UNTIL(a->outcomes[TX_STATUS_OK] == 5 && b->received == 4);
}

RIG_TEST(a_wedge_drains_cleanly_and_survives_the_reset)
{
	open_pair("wedge@0");
	rig_post(a, path, 1, 64);
	rig_reset(a);
	check_frozen();
	rig_rebuild(a);
	check_healthy();
}

RIG_TEST(held_cqes_stay_through_a_drain_though_the_sends_leave)
{
	open_pair("cqe-hold@0");
	rig_post(a, path, 4, 64);
	TURN_UNTIL(b->received == 4);
	TURN_UNTIL(CONTROL_DO(a, drain) == 0);
	rigs_linger();
	CHECK_EQ(a->tail, 0);
	rig_rebuild(a);
	check_healthy();
}

RIG_TEST(a_send_error_fails_one_send_and_flushes_the_rest_until_resume)
{
	open_pair("send-error@0");
	rig_post(a, path, 4, 64);
	rig_post(a, path, 1, 64);
	TURN_UNTIL(a->tail == a->head);
	CHECK_EQ(a->outcomes[TX_STATUS_FAILED], 1);
	CHECK_EQ(a->last_failed, 0);
	CHECK_EQ(a->outcomes[TX_STATUS_FLUSHED], 4);
	CHECK_EQ(rig_state(a).qp, QP_STATE_SEND_ERROR);
	rig_post(b, rig_path(b, a), 1, 64);
	TURN_UNTIL(a->received == 1);
	CHECK_EQ(CONTROL_DO(a, resume), 0);
	check_healthy();
}

RIG_TEST(a_qp_error_flushes_and_deafens_until_a_reset)
{
	open_pair("");
	rig_inject(a, "qp-error@0");
	rig_post(a, path, 4, 64);
	CHECK_EQ(a->device->deadline_ns, 0);
	rig_post(b, rig_path(b, a), 1, 64);
	rigs_linger();
	CHECK_EQ(a->events[DEVICE_EVENT_QP_ERROR], 1);
	CHECK_EQ(a->outcomes[TX_STATUS_FLUSHED], 4);
	CHECK_EQ(a->received, 0);
	CHECK_EQ(rig_state(a).qp, QP_STATE_ERROR);
	CHECK_EQ(CONTROL_DO(a, resume), -EINVAL);
	rig_reset(a);
	check_healthy();
	CHECK_EQ(a->events[DEVICE_EVENT_QP_ERROR], 1);
}

RIG_TEST(a_qp_error_with_a_length_strikes_again_after_each_reset)
{
	open_pair("");
	rig_inject(a, "qp-error@0+1s");
	rig_reset(a);
	rigs_turn();
	CHECK_EQ(rig_state(a).qp, QP_STATE_ERROR);
	CHECK_GE(a->events[DEVICE_EVENT_QP_ERROR], 1);
	rig_now_ns += NS_PER_S;
	rig_reset(a);
	check_healthy();
}

RIG_TEST(a_cq_error_breaks_polling_until_a_rebuild)
{
	open_pair("");
	rig_inject(a, "cq-error@0");
	check_frozen();
	CHECK_EQ(a->events[DEVICE_EVENT_CQ_ERROR], 1);
	CHECK_EQ(rig_poll_send(a), -EOVERFLOW);
	rig_rebuild(a);
	check_healthy();
}

RIG_TEST(a_port_that_is_down_carries_nothing_until_it_comes_up)
{
	open_pair("");
	rig_inject(a, "port-down@0+300ms");
	rig_post(b, rig_path(b, a), 1, 64);
	check_frozen();
	CHECK_EQ(a->received, 0);
	CHECK_EQ(a->events[DEVICE_EVENT_PORT_DOWN], 1);
	CHECK_EQ(a->events[DEVICE_EVENT_PORT_UP], 0);
	CHECK(!rig_state(a).port_up);
	rig_now_ns += 300 * MS;
	TURN_UNTIL(a->tail == a->head && b->received == 4);
	CHECK_EQ(a->events[DEVICE_EVENT_PORT_UP], 1);
	CHECK(rig_state(a).port_up);
}

RIG_TEST(after_a_gid_change_only_new_paths_lead_anywhere)
{
	open_pair("");
	rig_inject(a, "gid-change@0");
	TURN_UNTIL(a->events[DEVICE_EVENT_ADDRESS_CHANGE] == 1);
	CHECK_EQ(CONTROL_DO(a, refresh), REFRESH_NEW_PATHS);
	CHECK_EQ(CONTROL_DO(a, refresh), REFRESH_UNCHANGED);
	rig_post(a, path, 4, 64);
	TURN_UNTIL(a->outcomes[TX_STATUS_OK] == 4);
	path = rig_path(a, b);
	check_healthy();
	CHECK_EQ(b->numbers[0], a->head - 1);
}

RIG_TEST(a_gid_is_missing_for_the_length_of_its_change)
{
	open_pair("");
	rig_inject(a, "gid-change@0+1s");
	TURN_UNTIL(a->events[DEVICE_EVENT_ADDRESS_CHANGE] == 1);
	CHECK_EQ(CONTROL_DO(a, refresh), -EADDRNOTAVAIL);
	rig_now_ns += NS_PER_S;
	TURN_UNTIL(a->events[DEVICE_EVENT_ADDRESS_CHANGE] == 2);
	CHECK_EQ(CONTROL_DO(a, refresh), REFRESH_NEW_PATHS);
	path = rig_path(a, b);
	check_healthy();
}

RIG_TEST(a_dead_device_refuses_everything_and_returns_after_its_length)
{
	struct parked_queue *parked;
	struct device_state state;
	struct device_region region;
	struct device_path unused;
	struct route route = { 0 };
	int error = 0;

	open_pair("");
	rig_inject(a, "device-fatal@0+1s");
	rigs_linger();
	CHECK_EQ(a->events[DEVICE_EVENT_FATAL], 1);
	CHECK(a->device->deadline_ns == TIME_NEVER);
	CHECK_EQ(DEVICE_CALL(a, post_send, rig_prepare(a, path, 64), 1, 0, &error), 0);
	CHECK_EQ(error, -ENODEV);
	CHECK_EQ(rig_poll_send(a), -ENODEV);
	CHECK_EQ(rig_poll_receive(a), -ENODEV);
	CHECK_EQ(DEVICE_CALL(a, arm, WAKE_RECEIVE), -ENODEV);
	CHECK_EQ(CONTROL_CALL(a, query, &state), -ENODEV);
	CHECK_EQ(DEVICE_CALL(a, resolve, &b->device->identity.bound, 1, &route), -ENODEV);
	CHECK_EQ(DEVICE_CALL(a, join, &b->device->identity.bound, 1, &route), -ENODEV);
	CHECK_EQ(DEVICE_CALL(a, create_path, &route, &unused), -ENODEV);
	CHECK_EQ(DEVICE_CALL(a, register_memory, &route, 1, false, &region), -ENODEV);
	CHECK_EQ(CONTROL_DO(a, refresh), -ENODEV);
	CHECK_EQ(CONTROL_DO(a, resume), -ENODEV);
	CHECK_EQ(CONTROL_DO(a, drain), -ENODEV);
	CHECK_EQ(CONTROL_DO(a, reset), -ENODEV);
	CHECK_EQ(CONTROL_CALL(a, rebuild, &parked), -ENODEV);
	CHECK_EQ(rig_reopen(a), -ENODEV);
	rig_now_ns += NS_PER_S;
	CHECK_EQ(rig_reopen(a), 0);
	path = rig_path(a, b);
	check_healthy();
}

RIG_TEST(a_lost_event_is_found_by_the_poll_after_the_sleep)
{
	open_pair("event-lost@0");
	for (uint32_t i = 1; i <= 3; i++) {
		rig_post(a, path, 1, 64);
		REPEAT_UNTIL(b->received == i, rig_poll_receive(b));
		CHECK_EQ(rig_poll_send(a), 0);
		CHECK_EQ(DEVICE_CALL(a, arm, WAKE_SEND), 0);
		CHECK_EQ(rig_poll_send(a), 0);
	}
	CHECK(!rig_wakes(a, 5));
	CHECK(a->device->deadline_ns == TIME_NEVER);
	CHECK_EQ(DEVICE_DO(a, take_wakeups), 0);
	CHECK_EQ(rig_poll_send(a), 1);
	CHECK_EQ(DEVICE_DO(a, take_wakeups), 0);
	check_healthy();
}

RIG_TEST(a_lost_event_that_goes_unnoticed_happens_again)
{
	open_pair("event-lost@0");
	for (uint32_t i = 1; i <= 2; i++) {
		rig_post(a, path, 1, 64);
		REPEAT_UNTIL(b->received == i, rig_poll_receive(b));
		CHECK_EQ(DEVICE_CALL(a, arm, WAKE_SEND), 0);
		CHECK_EQ(rig_poll_send(a), 0);
		REPEAT_UNTIL(a->tail == i, rig_poll_send(a));
		CHECK_EQ(rig_poll_receive(a), 0);
		CHECK_EQ(DEVICE_DO(a, take_wakeups), 0);
	}
}

RIG_TEST(a_lost_event_does_not_stall_a_busy_poller)
{
	open_pair("event-lost@0");
	for (uint32_t i = 0; i < 2; i++) {
		rig_post(a, path, 1, 64);
		rigs_linger();
		CHECK_EQ(a->tail, i);
		rig_now_ns += 5 * MS;
		TURN_UNTIL(a->tail == i + 1);
	}
	check_healthy();
}

RIG_TEST(a_completion_that_the_wrapper_made_is_not_slept_through)
{
	open_pair("");
	rig_inject(a, "stall@0,qp-error@1s");
	rig_post(a, path, 1, 64);
	CHECK_EQ(DEVICE_CALL(a, arm, WAKE_SEND), 0);
	CHECK_EQ(rig_poll_send(a), 0);
	rig_now_ns += NS_PER_S;
	CHECK(DEVICE_CALL(a, next_event, &a->last_event));
	CHECK_EQ(a->device->deadline_ns, 0);
	CHECK_EQ(DEVICE_DO(a, take_wakeups), WAKE_SEND);
	CHECK_EQ(rig_poll_send(a), 1);
	CHECK(a->device->deadline_ns == TIME_NEVER);
}

RIG_TEST(hung_firmware_makes_each_control_operation_a_command_while_traffic_goes_on)
{
	struct device_state state;

	open_pair("");
	rig_inject(a, "firmware-hang@0");
	CHECK_EQ(DEVICE_CALL(a, query, &state), DEVICE_NEEDS_COMMAND);
	rig_post(a, path, 4, 64);
	TURN_UNTIL(a->tail == 4 && b->received == 4);
	DEVICE_DO(a, run_command);
	CHECK_EQ(CONTROL_CALL(a, query, &state), 0);
	CHECK_EQ(DEVICE_DO(a, upkeep), DEVICE_NEEDS_COMMAND);
	DEVICE_DO(a, run_command);
	CHECK_EQ(CONTROL_DO(a, upkeep), 0);
	rig_reset(a);
	rig_rebuild(a);
	check_healthy();
	CHECK_EQ(DEVICE_DO(a, drain), DEVICE_NEEDS_COMMAND); /* which closing abandons */
}

/* Starts a short hang, and returns a time before which it cannot end. */
static uint64_t hang(void)
{
	const uint64_t until_ns = clock_now((struct clock){ 0 }) + 20 * MS;

	rig_inject(a, "firmware-hang@0+20ms");
	CHECK_EQ(rig_poll_receive(a), 0);
	return until_ns;
}

#define CHECK_HELD_UP(call)                                                                        \
	do {                                                                                       \
		const uint64_t until_ns = hang();                                                  \
		call;                                                                              \
		CHECK_GE(clock_now((struct clock){ 0 }), until_ns);                                \
	} while (0)

RIG_TEST(hung_firmware_holds_up_commands_and_blocking_operations_on_a_real_clock)
{
	struct parked_queue *parked;
	struct device_region region;

	a = rig_open(&(struct rig_options){ .fault = "", .real_clock = true });
	CHECK_HELD_UP(rig_path(a, a));
	CHECK_HELD_UP(DEVICE_CALL(a, destroy_path, &a->paths[0]));
	CHECK_HELD_UP(CHECK_EQ(DEVICE_CALL(a, register_memory, a, 64, false, &region), 0));
	CHECK_HELD_UP(DEVICE_CALL(a, deregister_memory, &region));
	CHECK_HELD_UP(CHECK_EQ(CONTROL_CALL(a, rebuild, &parked), 0));
	CHECK_HELD_UP(CHECK_EQ(DEVICE_CALL(a, destroy_parked, parked), 0));
	DEVICE_CALL(a, release_parked, parked);
	CHECK_HELD_UP(rig_close(a));
}

static const struct device_ops *real_ops;

static int ask_for_a_command(struct device *device)
{
	device->ops = real_ops;
	return DEVICE_NEEDS_COMMAND;
}

RIG_TEST(a_delayed_packet_waits_while_the_inner_device_changes_its_qp)
{
	static struct device_ops slow;
	struct device *inner;

	open_pair("delay=1s");
	rig_post(a, path, 1, 64);
	inner = to_fault(a->device)->inner;
	real_ops = inner->ops;
	slow = *real_ops;
	slow.resume = ask_for_a_command;
	inner->ops = &slow;
	CHECK_EQ(DEVICE_DO(a, resume), DEVICE_NEEDS_COMMAND);
	rig_now_ns += NS_PER_S;
	rigs_linger();
	CHECK_EQ(b->received, 0);
	CHECK(a->device->deadline_ns == TIME_NEVER);
	CHECK_EQ(CONTROL_DO(a, resume), 0);
	TURN_UNTIL(b->received == 1);
}

static int fail_each_completion(struct device *device, struct tx_completion *completions,
				uint32_t max)
{
	const int count = real_ops->poll_send(device, completions, max);

	for (int i = 0; i < count; i++) {
		completions[i].status = TX_STATUS_FAILED;
		completions[i].vendor_err = 0x87;
	}
	return count;
}

RIG_TEST(a_vendor_error_passes_through_the_wrapper)
{
	static struct device_ops failing;
	struct tx_completion completion;
	struct device *inner;

	open_pair("");
	inner = to_fault(a->device)->inner;
	real_ops = inner->ops;
	failing = *real_ops;
	failing.poll_send = fail_each_completion;
	inner->ops = &failing;
	rig_post(a, path, 1, 64);
	REPEAT_UNTIL(DEVICE_CALL(a, poll_send, &completion, 1) == 1, (void)0);
	CHECK_EQ(completion.vendor_err, 0x87);
}

static uint32_t refuse_odd_lengths(struct device *device, const struct tx_desc *descs,
				   uint32_t count, uint64_t first_id, int *error)
{
	uint32_t good = 0;

	while (good < count && descs[good].length % 2 == 0)
		good++;
	*error = -EINVAL;
	return good ? real_ops->post_send(device, descs, good, first_id, error) : 0;
}

RIG_TEST(a_packet_that_the_inner_device_refuses_fails_alone)
{
	static struct device_ops choosy;
	struct device *inner;

	open_pair("");
	inner = to_fault(a->device)->inner;
	real_ops = inner->ops;
	choosy = *real_ops;
	choosy.post_send = refuse_odd_lengths;
	inner->ops = &choosy;
	for (uint32_t length = 64; length < 68; length++)
		rig_prepare(a, path, length);
	rig_post_prepared(a, 4);
	TURN_UNTIL(a->tail == 4 && b->received == 2);
	CHECK_EQ(a->outcomes[TX_STATUS_FAILED], 2);
	CHECK_EQ(a->last_failed, 3);
	check_healthy();
	CHECK_EQ(a->received, 0);
}

RIG_TEST(registration_fails_beyond_the_limit_and_works_again_below_it)
{
	static uint8_t memory[MIB];
	struct device_region regions[9];
	size_t count = 0;
	int result;

	open_pair("reg-limit=8M");
	while ((result = DEVICE_CALL(a, register_memory, memory, MIB, false, &regions[count])) == 0)
		CHECK(++count < ARRAY_SIZE(regions));
	CHECK_EQ(result, -ENOMEM);
	CHECK_EQ(count, (8 * MIB - a->arena.length) / MIB);
	DEVICE_CALL(a, deregister_memory, &regions[0]);
	CHECK_EQ(DEVICE_CALL(a, register_memory, memory, MIB, false, &regions[0]), 0);
	while (count > 0)
		DEVICE_CALL(a, deregister_memory, &regions[--count]);
}
