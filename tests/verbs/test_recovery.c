/* The recovery operations, and the events that call for them. */
#include "tests/verbs/rig.h"

static const uint32_t both_queue_kinds[] = { 0, UDG_NO_SRQ };

static enum qp_state qp_state(struct rig *rig)
{
	struct device_state state;

	CHECK_EQ(CONTROL(rig, query, &state), 0);
	return state.qp;
}

/* Every slot is posted or free, and the queue works in both directions. */
static void check_whole(struct rig *rig)
{
	struct tx_completion done[2];

	CHECK_EQ(rig_receive(rig), 0);
	CHECK_EQ(mock_posted_receives(rig->qp), RIG_RX_DEPTH);
	CHECK_EQ(rig_free_slots(rig), RIG_SLOTS - RIG_RX_DEPTH);
	CHECK_EQ(qp_state(rig), QP_STATE_READY);
	rig_deliver(rig, RIG_RX_DEPTH);
	CHECK_EQ(rig_receive(rig), RIG_RX_DEPTH);
	CHECK_EQ(rig_receive(rig), 0);
	rig_send(rig, RIG_TX_DEPTH);
	mock_complete_sends(rig->qp);
	CHECK_EQ(OP(rig, poll_send, done, 2), 1);
	CHECK(!rig_has_event(rig));
}

#define SOFT_ROCE_VENDOR 0xffffff

MOCK_TEST(no_slot_is_lost_or_doubled_by_any_reset_or_rebuild)
{
	mock.devices[MOCK_IB].attr.vendor_id = SOFT_ROCE_VENDOR; /* so that every drain ends */
	for (uint32_t way = 0; way < 32; way++) {
		struct rig *rig = rig_open(IB_HOST, WITH(.flags = both_queue_kinds[way & 1]));
		const uint32_t qpn = rig->qp->qp_num;
		const bool rebuilds = way & 2;

		mock.keeps_completions_at_reset = way & 4;
		mock.omits_last_wqe_event = way & 8;
		rig_send(rig, RIG_TX_DEPTH);
		rig_deliver(rig, 3);
		CHECK_EQ(rig_receive(rig), 3);
		rig_deliver(rig, 9);
		if (way & 16)
			CHECK_EQ(rig_drain(rig), 0);
		if (rebuilds) {
			struct parked_queue *parked = rig_rebuild(rig);

			check_whole(rig); /* without waiting for the old QP to go */
			rig_dispose(rig, parked);
		} else {
			CHECK_EQ(CONTROL0(rig, reset), 0);
		}
		check_whole(rig);
		CHECK_EQ(rig->device->identity.address.qpn != qpn, rebuilds);
		CHECK_EQ(rig->device->self->qpn, rig->qp->qp_num);
		rig_close(rig);
	}
}

MOCK_TEST(a_drain_waits_for_the_last_wqe_unless_none_ever_comes)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);

	CHECK_EQ(CONTROL0(rig, drain), -EINPROGRESS);
	CHECK(!rig_has_event(rig));
	CHECK_EQ(CONTROL0(rig, drain), 0);
	CHECK_EQ(CONTROL0(rig, reset), 0);

	mock.omits_last_wqe_event = true;
	CHECK_EQ(CONTROL0(rig, drain), -EINPROGRESS);
	rig->now_ns += NS_PER_S;
	CHECK_EQ(CONTROL0(rig, drain), -EINPROGRESS);

	mock.devices[MOCK_IB].attr.vendor_id = SOFT_ROCE_VENDOR;
	rig = rig_open(IB_HOST, DEFAULTS);
	CHECK_EQ(CONTROL0(rig, drain), -EINPROGRESS);
	rig->now_ns += 10 * NS_PER_MS;
	CHECK_EQ(CONTROL0(rig, drain), 0);
}

MOCK_TEST(buffers_in_the_srq_outlive_a_reset_and_a_rebuild)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);
	struct parked_queue *first;
	struct parked_queue *second;

	mock.receive_calls = 0;
	CHECK_EQ(rig_drain(rig), 0);
	CHECK_EQ(CONTROL0(rig, reset), 0);
	CHECK_EQ(rig_drain(rig), 0);
	first = rig_rebuild(rig);
	CHECK(mock.receive_calls == 0 && mock.srqs_made == 1);

	second = rig_rebuild(rig); /* undrained, so with a new SRQ; `first` still has the old */
	CHECK_EQ(mock.srqs_made, 2);
	rig_dispose(rig, second);
	rig_dispose(rig, first);
	check_whole(rig);
}

MOCK_TEST(slots_of_a_qp_that_will_not_stop_are_kept_until_it_is_destroyed)
{
	for (size_t kind = 0; kind < ARRAY_SIZE(both_queue_kinds); kind++) {
		struct rig *rig = rig_open(IB_HOST, WITH(.flags = both_queue_kinds[kind]));
		struct parked_queue *parked;

		mock.refused_states = 1u << IBV_QPS_ERR | 1u << IBV_QPS_RESET;
		CHECK_EQ(CONTROL0(rig, drain), -ETIMEDOUT);
		CHECK_EQ(CONTROL0(rig, reset), -ETIMEDOUT);
		parked = rig_rebuild(rig);
		CHECK_EQ(mock_posted_receives(rig->qp), RIG_SLOTS - RIG_RX_DEPTH);
		rig_dispose(rig, parked);
		mock.refused_states = 0;
		check_whole(rig);
		rig_close(rig);
	}
}

MOCK_TEST(a_rebuild_that_is_granted_less_changes_nothing)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);
	struct parked_queue *parked;

	mock.srq_grant = RIG_RX_DEPTH - 1;
	CHECK_EQ(CONTROL(rig, rebuild, &parked), -ENOSPC);
	check_whole(rig);
}

MOCK_TEST(an_idle_receiver_learns_that_its_qp_has_failed)
{
	for (size_t kind = 0; kind < ARRAY_SIZE(both_queue_kinds); kind++) {
		struct rig *rig = rig_open(IB_HOST, WITH(.flags = both_queue_kinds[kind]));

		mock_break_qp(rig->qp);
		CHECK_EQ(rig_receive(rig), 0);
		CHECK_EQ(rig_await_event(rig).type, DEVICE_EVENT_QP_ERROR);
		mock.receive_calls = 0;
		CHECK_EQ(rig_receive(rig), 0);
		CHECK(mock.receive_calls == 0 && !rig_has_event(rig));
		CHECK_EQ(rig_drain(rig), 0);
		CHECK_EQ(CONTROL0(rig, reset), 0);
		check_whole(rig);
		rig_close(rig);
	}
}

static void raise_for(struct rig *rig, enum ibv_event_type type, void *element)
{
	mock_async_event(rig->qp->context,
			 (struct ibv_async_event){ .element.qp = element, .event_type = type });
}

MOCK_TEST(events_of_parked_queues_and_other_ports_are_ignored)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);
	struct ibv_qp *old = rig->qp;
	struct parked_queue *parked = rig_rebuild(rig);

	raise_for(rig, IBV_EVENT_QP_FATAL, old);
	raise_for(rig, IBV_EVENT_CQ_ERR, old->send_cq);
	raise_for(rig, IBV_EVENT_SRQ_ERR, old->srq);
	raise_for(rig, IBV_EVENT_SQ_DRAINED, rig->qp);
	rig_port_event(rig, IBV_EVENT_PORT_ERR, 2);
	rig_port_event(rig, IBV_EVENT_LID_CHANGE, 2);
	CHECK(!rig_has_event(rig) && !fd_is_readable(rig->device->event_fd));
	rig_dispose(rig, parked);

	raise_for(rig, IBV_EVENT_QP_FATAL, rig->qp);
	CHECK_EQ(rig_await_event(rig).type, DEVICE_EVENT_QP_ERROR);
	raise_for(rig, IBV_EVENT_SRQ_ERR, rig->qp->srq);
	CHECK_EQ(rig_await_event(rig).type, DEVICE_EVENT_CQ_ERROR);
	raise_for(rig, IBV_EVENT_QP_FATAL, rig->qp); /* never read */
}

static int refresh_after(struct rig *rig, enum ibv_event_type type)
{
	rig_port_event(rig, type, 1);
	CHECK_EQ(rig_await_event(rig).type, DEVICE_EVENT_ADDRESS_CHANGE);
	return CONTROL0(rig, refresh);
}

MOCK_TEST(a_new_subnet_manager_lid_or_prefix_needs_new_paths)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);
	struct mock_port *port = mock_port(MOCK_IB, 1);

	CHECK_EQ(refresh_after(rig, IBV_EVENT_SM_CHANGE), REFRESH_NEW_PATHS);
	CHECK_EQ(refresh_after(rig, IBV_EVENT_CLIENT_REREGISTER), REFRESH_NEW_PATHS);
	port->attr.lid = 0;
	CHECK_EQ(refresh_after(rig, IBV_EVENT_LID_CHANGE), -EADDRNOTAVAIL);
	port->attr.lid = 21;
	CHECK_EQ(refresh_after(rig, IBV_EVENT_LID_CHANGE), REFRESH_NEW_PATHS);
	CHECK_EQ(rig->device->identity.address.lid, 21);
	CHECK_EQ(mock_ah_attr(rig->device->self->handle).dlid, 21);
	mock_set_gid(port, 0, "fec0::a:1", IBV_GID_TYPE_IB);
	CHECK_EQ(refresh_after(rig, IBV_EVENT_GID_CHANGE), REFRESH_NEW_PATHS);
	CHECK_EQ(rig->device->identity.address.gid[1], 0xc0);
}

MOCK_TEST(a_pkey_that_moves_is_followed_by_a_reset)
{
	struct rig *rig = rig_open(IB_HOST, WITH(.pkey = 0x8005));
	struct mock_port *port = mock_port(MOCK_IB, 1);

	port->pkeys[7] = 0x8123;
	rig_port_event(rig, IBV_EVENT_PKEY_CHANGE, 1);
	CHECK(!rig_has_event(rig));
	port->pkeys[0] = 0x8044;
	CHECK_EQ(refresh_after(rig, IBV_EVENT_PKEY_CHANGE), -EADDRNOTAVAIL);
	port->pkeys[6] = 0x8005;
	CHECK_EQ(refresh_after(rig, IBV_EVENT_PKEY_CHANGE), REFRESH_NEEDS_RESET);
	CHECK_EQ(CONTROL0(rig, reset), 0);
	CHECK(mock_qp_attr(rig->qp).pkey_index == 6 && rig->device->identity.pkey_index == 6);
}

MOCK_TEST(a_gid_that_moves_is_followed_by_value)
{
	struct rig *rig = rig_open(ROCE_HOST, DEFAULTS);
	struct mock_port *port = mock_port(MOCK_ROCE, 1);

	mock_set_gid(port, 3, NULL, IBV_GID_TYPE_ROCE_V2);
	rig_port_event(rig, IBV_EVENT_GID_CHANGE, 1);
	CHECK(!rig_has_event(rig));
	mock_set_gid(port, 5, "::ffff:192.0.2.99", IBV_GID_TYPE_ROCE_V2);
	CHECK_EQ(refresh_after(rig, IBV_EVENT_GID_CHANGE), -EADDRNOTAVAIL); /* v1 will not do */
	mock_set_gid(port, 7, "::ffff:192.0.2.1", IBV_GID_TYPE_ROCE_V2);
	CHECK_EQ(refresh_after(rig, IBV_EVENT_GID_CHANGE), REFRESH_NEW_PATHS);
	CHECK_EQ(rig->device->identity.gid_index, 7);
	rig_aim(rig);
	CHECK_EQ(mock_ah_attr(rig->path.handle).grh.sgid_index, 7);

	mock_set_gid(port, 7, NULL, IBV_GID_TYPE_ROCE_V2);
	CHECK_EQ(refresh_after(rig, IBV_EVENT_GID_CHANGE), -EADDRNOTAVAIL);
	mock_set_gid(port, 7, "::ffff:192.0.2.1", IBV_GID_TYPE_ROCE_V2);
	CHECK_EQ(refresh_after(rig, IBV_EVENT_GID_CHANGE), REFRESH_NEW_PATHS);
}

MOCK_TEST(the_handle_of_a_probe_that_is_out_outlives_any_number_of_refreshes)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);
	const struct tx_desc probe = { .path = rig->device->self, .flags = TX_SIGNALLED };
	const void *handle = rig->device->self->handle;
	int error;

	CHECK_EQ(OP(rig, post_send, &probe, 1, 0, &error), 1);
	for (uint16_t lid = 30; lid < 35; lid++) {
		mock_port(MOCK_IB, 1)->attr.lid = lid;
		CHECK_EQ(CONTROL0(rig, refresh), REFRESH_NEW_PATHS);
		CHECK_EQ(mock.handles, 2);
	}
	CHECK_EQ(mock_ah_attr(handle).dlid, 7);
}

MOCK_TEST(a_new_mtu_calls_for_a_reopen)
{
	struct rig *rig = rig_open(ROCE_HOST, DEFAULTS);

	mock_port(MOCK_ROCE, 1)->attr.active_mtu = IBV_MTU_4096;
	CHECK_EQ(CONTROL0(rig, refresh), -ENODEV);
}

MOCK_TEST(a_lost_device_is_reported_once_however_it_shows)
{
	for (int sign = 0; sign < 3; sign++) {
		struct rig *rig = rig_open(IB_HOST, DEFAULTS);
		struct device_state state;

		if (sign == 0)
			mock_tell_listeners(RDMA_CM_EVENT_DEVICE_REMOVAL);
		else
			rig_port_event(rig, IBV_EVENT_DEVICE_FATAL, 0);
		mock.is_removed = sign == 2;
		CHECK_EQ(rig_await_event(rig).type, DEVICE_EVENT_FATAL);
		CHECK(!rig_has_event(rig) && !fd_is_readable(rig->device->event_fd));
		CHECK_EQ(CONTROL(rig, query, &state), -ENODEV);
		CHECK_EQ(CONTROL0(rig, refresh), -ENODEV);
		if (mock.is_removed)
			CHECK_EQ(CONTROL0(rig, reset), -ENODEV);
		rig_close(rig);
	}
}
