/* What the loop may do while a command is out, and what becomes of queues that will not go. */
#include <pthread.h>

#include "tests/verbs/rig.h"

static void *run_command(void *argument)
{
	struct rig *rig = argument;

	BLOCKING0(rig, run_command);
	return NULL;
}

static pthread_t start_command(struct rig *rig, int result)
{
	pthread_t thread;

	CHECK_EQ(result, DEVICE_NEEDS_COMMAND);
	CHECK_EQ(pthread_create(&thread, NULL, run_command, rig), 0);
	return thread;
}

MOCK_TEST(the_mock_notices_a_control_verb_on_the_loops_thread)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);

	CHECK_EQ(OP0(rig, resume), DEVICE_NEEDS_COMMAND);
	OP0(rig, run_command);
	CHECK_CONTAINS(mock.violation, "ibv_modify_qp() ran on the loop's thread");
	mock.violation[0] = '\0';
}

MOCK_TEST(each_step_takes_one_command)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);

	CHECK_EQ(rig_drain(rig), 0);
	CHECK_EQ(rig->commands, 1);
	rig->commands = 0;
	CHECK_EQ(CONTROL0(rig, reset), 0);
	rig_dispose(rig, rig_rebuild(rig));
	CHECK_EQ(CONTROL0(rig, refresh), REFRESH_UNCHANGED);
	CHECK_EQ(rig->commands, 3);
}

MOCK_TEST(traffic_goes_on_during_a_query)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);
	struct device_state state;
	struct tx_completion done;
	const pthread_t thread = start_command(rig, OP(rig, query, &state));

	rig_send(rig, 1);
	mock_complete_sends(rig->qp);
	rig_deliver(rig, 2);
	CHECK_EQ(OP(rig, poll_send, &done, 1), 1);
	CHECK_EQ(rig_receive(rig), 2);
	pthread_join(thread, NULL);
	CHECK(OP(rig, query, &state) == 0 && state.qp == QP_STATE_READY);
}

MOCK_TEST(polls_leave_the_queues_to_a_command_and_are_asked_for_afterwards)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);
	struct tx_completion done;
	pthread_t thread;

	rig_send(rig, 1);
	rig_deliver(rig, 2);
	thread = start_command(rig, OP0(rig, drain));
	CHECK_EQ(OP(rig, arm, WAKE_RECEIVE | WAKE_SEND), 0);
	CHECK_EQ(OP(rig, poll_send, &done, 1), 0);
	CHECK_EQ(rig_receive(rig), 0);
	CHECK(rig->device->deadline_ns == TIME_NEVER);
	pthread_join(thread, NULL);
	CHECK_EQ(OP0(rig, drain), -EINPROGRESS);
	CHECK_EQ(rig->device->deadline_ns, 0);
	CHECK_EQ(OP(rig, poll_send, &done, 1), 1);
	CHECK_EQ(rig_receive(rig), 2);
	CHECK(rig->device->deadline_ns == TIME_NEVER);
	rig_send(rig, 1);
	CHECK_EQ(OP0(rig, take_wakeups), WAKE_SEND);
}

MOCK_TEST(a_last_wqe_event_that_overtakes_its_command_ends_the_drain)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);
	struct device_event event;

	CHECK_EQ(OP0(rig, drain), DEVICE_NEEDS_COMMAND);
	rig_run_command(rig);
	while (OP(rig, next_event, &event))
		CHECK_EQ(event.type, DEVICE_EVENT_UPKEEP);
	CHECK_EQ(OP0(rig, drain), 0);
}

MOCK_TEST(a_change_announced_during_a_refresh_is_kept_for_the_next)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);

	CHECK_EQ(OP0(rig, refresh), DEVICE_NEEDS_COMMAND);
	rig_run_command(rig);
	rig_port_event(rig, IBV_EVENT_SM_CHANGE, 1);
	CHECK(rig_has_event(rig));
	CHECK_EQ(OP0(rig, refresh), REFRESH_UNCHANGED);
	CHECK_EQ(CONTROL0(rig, refresh), REFRESH_NEW_PATHS);
}

/* rigs_end() checks that nothing is left behind. */
MOCK_TEST(shutdown_may_abandon_a_command_that_is_running)
{
	for (uint16_t way = 0; way < 3; way++) {
		struct rig *rig = rig_open(IB_HOST, DEFAULTS);
		struct parked_queue *parked;
		pthread_t thread;

		CHECK_EQ(rig_join(rig, "239.1.1.1:1", 1).error, 0);
		if (way == 0) {
			thread = start_command(rig, OP(rig, rebuild, &parked));
		} else if (way == 1) {
			mock_port(MOCK_IB, 1)->attr.lid = 30;
			thread = start_command(rig, OP0(rig, refresh));
		} else {
			OP(rig, cancel, 1);
			thread = start_command(rig, OP0(rig, upkeep));
		}
		OP0(rig, shutdown);
		pthread_join(thread, NULL);
		rig_close(rig);
	}
}

MOCK_TEST(a_group_that_is_left_while_it_is_being_attached_is_detached_unheard)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);
	const union netaddr group = rig_address("239.1.1.1:1");
	struct device_event event;
	struct route route;
	pthread_t thread;

	CHECK_EQ(OP(rig, join, &group, 1, &route), 0);
	REPEAT_UNTIL(OP(rig, next_event, &event), test_sleep_ms(1));
	CHECK_EQ(event.type, DEVICE_EVENT_UPKEEP);
	thread = start_command(rig, OP0(rig, upkeep));
	OP(rig, cancel, 1);
	pthread_join(thread, NULL);
	CHECK_EQ(OP0(rig, upkeep), 0);
	CHECK(!rig_has_event(rig));
	CHECK_EQ(mock_attached_groups(rig->qp), 0);
}

MOCK_TEST(a_providers_erestart_is_an_error_and_not_a_request_for_a_command)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);

	CHECK_EQ(OP0(rig, resume), DEVICE_NEEDS_COMMAND);
	mock_fail_after(0, ERESTART);
	rig_run_command(rig);
	CHECK_EQ(OP0(rig, resume), -EINTR);
}

MOCK_TEST(nothing_is_freed_under_a_qp_that_refuses_both_reset_and_destruction)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);
	struct parked_queue *parked;

	mock.refused_states = 1u << IBV_QPS_RESET;
	mock.refuses_destruction = true;
	parked = rig_rebuild(rig);
	OP0(rig, shutdown);
	CHECK_EQ(BLOCKING(rig, destroy_parked, parked), -ETIMEDOUT);
	CHECK_EQ(BLOCKING0(rig, destroy_queues), -ETIMEDOUT);
	CHECK_EQ(mock_posted_receives(rig->qp), RIG_SLOTS - RIG_RX_DEPTH);
	CHECK_EQ(rig_free_slots(rig), 0);
	mock.refuses_destruction = false;
	rig_dispose(rig, parked);
}

MOCK_TEST(a_qp_in_reset_has_let_go_even_if_it_cannot_be_destroyed)
{
	struct rig *rig = rig_open(IB_HOST, WITH(.flags = UDG_NO_SRQ));
	struct ibv_qp *old = rig->qp;
	struct ibv_cq *const cqs[] = { old->send_cq, old->recv_cq };

	mock.refuses_destruction = true;
	rig_dispose(rig, rig_rebuild(rig));
	mock.refuses_destruction = false;
	CHECK_EQ(ibv_destroy_qp(old), 0);
	for (size_t i = 0; i < ARRAY_SIZE(cqs); i++)
		CHECK_EQ(ibv_destroy_cq(cqs[i]), 0);
}
