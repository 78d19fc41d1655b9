/* Adapters and kernels that do not behave as mlx5 does. */
#include "tests/verbs/rig.h"

#define VENDOR_BROADCOM 0x14e4u
#define VENDOR_HUAWEI 0x19e5u
#define VENDOR_INTEL 0x8086u
#define VENDOR_MELLANOX 0x02c9u
#define VENDOR_UNKNOWN 0x1234u

static struct rig *open_as(uint32_t vendor_id)
{
	mock.devices[MOCK_IB].attr.vendor_id = vendor_id;
	return rig_open(IB_HOST, DEFAULTS);
}

MOCK_TEST(inline_sends_fit_a_provider_that_refuses_without_an_errno)
{
	mock.max_inline = 96;
	mock.refuses_without_errno = true;
	CHECK_EQ(open_as(VENDOR_BROADCOM)->device->limits.inline_size, 96);
	CHECK_EQ(open_as(VENDOR_UNKNOWN)->device->limits.inline_size, 64);
}

MOCK_TEST(the_wr_calls_are_asked_for_only_where_they_are_known_to_work)
{
	static const uint32_t vendors[] = { VENDOR_BROADCOM, VENDOR_UNKNOWN };

	for (size_t i = 0; i < ARRAY_SIZE(vendors); i++)
		rig_send(open_as(vendors[i]), 32);
	CHECK(mock.sent_count == 64 && mock.wr_call_requests == 0);
	open_as(VENDOR_MELLANOX);
	CHECK_GE(mock.wr_call_requests, 1);
}

MOCK_TEST(a_providers_vendor_error_and_its_failure_to_poll_are_passed_on)
{
	struct rig *rig = open_as(VENDOR_UNKNOWN);
	struct tx_completion done;

	rig_send(rig, 1);
	mock_fail_send(rig->qp);
	CHECK_EQ(OP(rig, poll_send, &done, 1), 1);
	CHECK(done.detail == IBV_WC_LOC_PROT_ERR && done.vendor_err == MOCK_VENDOR_ERR);
	mock.polls_fail = true;
	CHECK_EQ(rig_receive(rig), -EOVERFLOW);
	CHECK_EQ(OP(rig, poll_send, &done, 1), -EOVERFLOW);
}

MOCK_TEST(irdma_is_rebuilt_and_its_reset_is_never_trusted_to_free_slots)
{
	struct parked_queue *parked;
	struct ibv_qp *old;
	struct rig *rig;

	mock.devices[MOCK_IB].attr.max_srq = 0;
	rig = open_as(VENDOR_INTEL);
	old = rig->qp;
	CHECK(rig->device->caps.cannot_reset);
	CHECK_EQ(CONTROL0(rig, reset), -EOPNOTSUPP);
	CHECK_EQ(rig_drain(rig), 0);
	parked = rig_rebuild(rig);
	CHECK_EQ(old->state, IBV_QPS_ERR);
	rig_dispose(rig, parked);
	CHECK_EQ(mock_posted_receives(rig->qp), RIG_RX_DEPTH);
}

MOCK_TEST(hns_gets_no_srq)
{
	CHECK(!open_as(VENDOR_HUAWEI)->qp->srq);
	CHECK(open_as(VENDOR_UNKNOWN)->qp->srq);
}

MOCK_TEST(a_static_rate_from_the_cm_does_not_throttle_roce)
{
	struct rig *rig = rig_open(ROCE_HOST, DEFAULTS);
	const struct route route = rig_resolve(rig, &rig->device->identity.bound).route;

	CHECK_EQ(route.static_rate, IBV_RATE_40_GBPS);
	CHECK_EQ(BLOCKING(rig, create_path, &route, &rig->path), 0);
	CHECK_EQ(mock_ah_attr(rig->path.handle).static_rate, 0);
}

MOCK_TEST(a_reopen_follows_the_address_when_a_bond_fails_over)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);

	mock.addresses[5].port = 2;
	mock_tell_listeners(RDMA_CM_EVENT_ADDR_CHANGE);
	CHECK_EQ(rig_await_event(rig).type, DEVICE_EVENT_ADDRESS_CHANGE);
	CHECK_EQ(CONTROL0(rig, refresh), -ENODEV);
	rig_close(rig);
	rig = rig_open(IB_HOST, WITH(.name = "ib0", .device_port = 1, .is_reopen = true));
	CHECK_EQ(rig->device->identity.device_port, 2);
}

MOCK_TEST(a_roce_gid_that_moves_to_another_port_asks_for_a_reopen)
{
	struct rig *rig = rig_open(ROCE_HOST, DEFAULTS);

	for (uint32_t i = 4; i < 6; i++)
		mock_set_gid(mock_port(MOCK_ROCE, 1), i, NULL, IBV_GID_TYPE_IB);
	CHECK_EQ(CONTROL0(rig, refresh), -EADDRNOTAVAIL);
	mock_set_gid(mock_port(MOCK_IB, 2), 1, "::ffff:" ROCE_HOST, IBV_GID_TYPE_ROCE_V2);
	CHECK_EQ(CONTROL0(rig, refresh), -ENODEV);
}

MOCK_TEST(an_adapter_without_multicast_says_so)
{
	const union netaddr group = rig_address("239.1.1.1:1");
	struct device_event event;
	struct route route;
	struct rig *rig;

	mock.attach_error = ENOSYS;
	event = rig_join(rig_open(IB_HOST, DEFAULTS), "239.1.1.1:1", 1);
	CHECK_EQ(event.error, -EOPNOTSUPP);
	CHECK_CONTAINS(event.why, "does not support multicast");
	mock.devices[MOCK_IB].attr.max_mcast_grp = 0;
	rig = rig_open(IB_HOST, DEFAULTS);
	CHECK_EQ(OP(rig, join, &group, 1, &route), -EOPNOTSUPP);
}
