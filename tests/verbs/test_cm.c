/* Resolving peers, answering them, and joining groups. */
#include "tests/verbs/rig.h"
#include "transport/device/verbs/cm_record.h"
#include "transport/wire/wire.h"

#define STRANGER "198.51.100.77:7174"

#define WAIT_UNTIL(condition) REPEAT_UNTIL(condition, test_sleep_ms(1))

static struct device_event find(struct rig *from, const struct rig *to)
{
	return rig_resolve(from, &to->device->identity.bound);
}

static struct device_event find_stranger(struct rig *from)
{
	const union netaddr name = rig_address(STRANGER);

	return rig_resolve(from, &name);
}

MOCK_TEST(an_infiniband_peer_resolves_to_its_lid_and_current_qpn)
{
	struct rig *a = rig_open(IB_HOST, DEFAULTS);
	struct rig *b = rig_open(IB_HOST_2, WITH(.mtu = 512));
	const struct route route = find(a, b).route;

	CHECK(route.address.lid == 9 && route.address.qpn == b->qp->qp_num && !route.address.flags);
	CHECK(route.address.service_level == 3 && route.static_rate == IBV_RATE_40_GBPS);
	CHECK(route.qkey == RDMA_UDP_QKEY && route.mtu == 512);
	rig_dispose(b, rig_rebuild(b));
	CHECK_EQ(find(a, b).route.address.qpn, b->qp->qp_num);
	WAIT_UNTIL(mock.ids == 2); /* the listeners */
}

MOCK_TEST(a_port_that_requires_a_grh_gets_the_peers_gid)
{
	struct rig *a;
	struct rig *b;
	struct route route;

	mock_port(MOCK_IB, 1)->attr.flags = IBV_QPF_GRH_REQUIRED;
	a = rig_open(IB_HOST, DEFAULTS);
	b = rig_open(IB_HOST_2, DEFAULTS);
	route = find(a, b).route;
	CHECK(memcmp(route.address.gid, b->device->identity.address.gid, 16) == 0);
	CHECK_EQ(BLOCKING(a, create_path, &route, &a->path), 0);
}

MOCK_TEST(a_roce_peer_resolves_to_the_address_that_it_gives_for_itself)
{
	struct rig *a = rig_open(ROCE_HOST, DEFAULTS);
	struct rig *b = rig_open(ROCE_HOST, WITH(.port = 7000));
	const union netaddr by_loopback = rig_address("127.0.0.1:7000");
	const union netaddr other_family = rig_address("[2001:db8::1]:7000");
	struct route route = find(a, b).route;

	CHECK(memcmp(&route.address, &b->device->identity.address, sizeof(route.address)) == 0);
	CHECK_EQ(route.hop_limit, 63);
	CHECK_EQ(rig_resolve(a, &by_loopback).route.address.qpn, b->qp->qp_num);
	CHECK_EQ(OP(a, resolve, &other_family, 1, &route), -EAFNOSUPPORT);
}

MOCK_TEST(each_reason_for_not_resolving_has_its_own_error)
{
	struct rig *plain = rig_open(IB_HOST, DEFAULTS);
	struct rig *raw = rig_open(IB_HOST_2, WITH(.flags = UDG_RAW));

	CHECK_EQ(find(plain, raw).error, -EPROTO);
	CHECK_EQ(find(raw, plain).error, -EPROTO);
	CHECK_EQ(find_stranger(plain).error, -ECONNREFUSED);
	CHECK_CONTAINS(find_stranger(plain).why, "nothing listens");
	CHECK_CONTAINS(find(plain, raw).why, "another program");
	mock.stranger = MOCK_HAS_NO_ROUTE;
	CHECK_CONTAINS(find_stranger(plain).why, "no route");
	CHECK_EQ(find_stranger(plain).error, -EHOSTUNREACH);
	mock.stranger = MOCK_ACCEPTS;
	CHECK_EQ(find_stranger(plain).error, -EPROTO);
	cm_record_write(&(struct cm_record){ .version = WIRE_VERSION + 1 }, mock.stranger_data);
	CHECK_EQ(find_stranger(plain).error, -EPROTO);
}

MOCK_TEST(only_a_raw_endpoint_deals_with_foreign_programs)
{
	struct rig *raw = rig_open(IB_HOST, WITH(.flags = UDG_RAW));
	struct device_event event;

	rig_open(IB_HOST, DEFAULTS);
	rig_open(IB_HOST, WITH(.flags = UDG_RAW, .qkey = 0x11111111));
	mock.stranger = MOCK_ACCEPTS;
	event = find_stranger(raw);
	CHECK(event.error == 0 && event.route.address.qpn == MOCK_FOREIGN_QPN);
	CHECK(event.route.qkey == RDMA_UDP_QKEY && event.route.mtu == 2048);
	mock_foreign_request();
	WAIT_UNTIL(mock.accepts == 1 && mock.rejects == 2);
}

MOCK_TEST(raw_endpoints_learn_each_others_qkeys)
{
	struct rig *a = rig_open(IB_HOST, WITH(.flags = UDG_RAW));
	struct rig *b = rig_open(IB_HOST, WITH(.flags = UDG_RAW, .qkey = 0x11111111));

	CHECK_EQ(find(a, b).route.qkey, 0x11111111);
	CHECK_EQ(mock_qp_attr(b->qp).qkey, 0x11111111);
}

MOCK_TEST(a_cancelled_resolution_is_never_heard_of_again)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);
	const union netaddr name = rig_address(STRANGER);
	struct route route;

	CHECK_EQ(OP(rig, resolve, &name, 5, &route), 0);
	WAIT_UNTIL(fd_is_readable(rig->device->event_fd));
	OP(rig, cancel, 5);
	OP(rig, cancel, 6);
	CHECK(!rig_has_event(rig) && !fd_is_readable(rig->device->event_fd));
}

MOCK_TEST(unanswered_resolutions_hold_a_bounded_number_of_ids)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);
	const union netaddr name = rig_address(STRANGER);
	struct route route;
	uint64_t token = 1;

	mock.stranger = MOCK_IS_SILENT;
	while (OP(rig, resolve, &name, token, &route) == 0)
		CHECK_LE(token++, 100000);
	CHECK_EQ(OP(rig, resolve, &name, token, &route), -ENOBUFS);
	WAIT_UNTIL(mock.connects == 1024);
	CHECK_EQ(mock.ids, 1024 + 1);
	OP(rig, cancel, 1);
	WAIT_UNTIL(mock.connects == 1025);
}

/* Were any of these calls to wait for the port, the test would never end. */
MOCK_TEST(a_stalled_port_holds_up_neither_cancel_nor_shutdown)
{
	struct rig *rig = rig_open(IB_HOST, WITH(.flags = UDG_RAW));
	const union netaddr name = rig_address(STRANGER);
	struct route route;

	mock.stranger = MOCK_IS_SILENT;
	mock.port_is_stalled = true;
	CHECK_EQ(OP(rig, resolve, &name, 1, &route), 0);
	WAIT_UNTIL(mock.connects == 1);
	mock_foreign_request();
	WAIT_UNTIL(mock.accepts == 1);
	mock_foreign_request();
	OP(rig, cancel, 1);
	CHECK_EQ(OP(rig, resolve, &name, 2, &route), 0);
	rig_dispose(rig, rig_rebuild(rig));
	OP0(rig, shutdown);
	CHECK_EQ(mock.accepts, 1);
	mock.port_is_stalled = false;
}

MOCK_TEST(the_listener_is_made_again_when_its_address_changes)
{
	struct rig *a = rig_open(IB_HOST, DEFAULTS);
	struct rig *b = rig_open(IB_HOST_2, DEFAULTS);

	mock_tell_listeners(RDMA_CM_EVENT_ADDR_CHANGE);
	CHECK_EQ(rig_await_event(a).type, DEVICE_EVENT_ADDRESS_CHANGE);
	CHECK_EQ(rig_await_event(b).type, DEVICE_EVENT_ADDRESS_CHANGE);
	mock_remove_address(IB_HOST_2);
	CHECK_EQ(CONTROL0(b, refresh), REFRESH_NEW_PATHS);
	WAIT_UNTIL(mock.ids == 1);
	mock_restore_addresses();
	WAIT_UNTIL(mock.listens == 3);
	CHECK_EQ(find(a, b).error, 0);
}

MOCK_TEST(groups_follow_the_qp_through_reset_and_rebuild)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);
	struct ibv_qp *old = rig->qp;
	struct parked_queue *parked;

	CHECK_EQ(rig_join(rig, "239.1.1.1:1", 1).route.address.qpn, 0xffffff);
	CHECK_EQ(rig_join(rig, "239.1.1.2:1", 2).error, 0);
	CHECK_EQ(rig_join(rig, "239.1.1.2:1", 2).error, 0);
	CHECK_EQ(CONTROL0(rig, reset), 0);
	CHECK_EQ(mock_attached_groups(rig->qp), 2);
	parked = rig_rebuild(rig);
	CHECK(mock_attached_groups(rig->qp) == 2 && mock_attached_groups(old) == 0);
	rig_dispose(rig, parked);
	OP0(rig, shutdown);
	WAIT_UNTIL(mock.ids == 0);
}

MOCK_TEST(a_group_that_the_subnet_manager_forgot_is_joined_again)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);
	struct device_event event;

	CHECK_EQ(rig_join(rig, "239.1.1.1:1", 8).error, 0);
	mock_lose_groups();
	event = rig_await_event(rig);
	CHECK(event.type == DEVICE_EVENT_RESOLVED && event.token == 8 && event.error == 0);
	CHECK(mock.joins == 2 && mock_attached_groups(rig->qp) == 1);
}

MOCK_TEST(a_group_that_cannot_work_is_refused)
{
	struct rig *rig = rig_open(ROCE_HOST, DEFAULTS);
	const union netaddr unicast = rig_address(STRANGER);
	const union netaddr other_family = rig_address("[ff05::1]:1");
	struct route route;

	CHECK_EQ(OP(rig, join, &unicast, 1, &route), -EINVAL);
	CHECK_EQ(OP(rig, join, &other_family, 1, &route), -EAFNOSUPPORT);
	CHECK_EQ(rig_join(rig, "239.1.1.1:1", 1).error, 0);
	CHECK_EQ(rig_join(rig, "239.1.1.1:2", 2).error, -EADDRINUSE);
	CHECK_EQ(mock_attached_groups(rig->qp), 1);
	CHECK_EQ(rig_join(rig_open(ROCE_HOST_6, DEFAULTS), "[ff05::1]:1", 1).error, -EOPNOTSUPP);
}

TEST(the_record_has_the_documented_bytes_and_survives_any_length)
{
	const uint8_t expected[CM_RECORD_SIZE] = { 0xd9, 0xa7, 1, 1, 1, 2, 3, 4, 0x08, 0x00 };
	struct cm_record record = { .version = 1, .is_raw = true, .qkey = 0x01020304, .mtu = 2048 };
	uint8_t bytes[CM_RECORD_SIZE];

	cm_record_write(&record, bytes);
	CHECK(memcmp(bytes, expected, sizeof(bytes)) == 0);
	for (size_t length = 0; length < sizeof(bytes); length++)
		CHECK(!cm_record_parse(bytes, length, &record) && record.is_raw && !record.qkey);
	CHECK(cm_record_parse(bytes, sizeof(bytes), &record) && record.mtu == 2048);
	bytes[8] = 0;
	bytes[9] = 255;
	CHECK(cm_record_parse(bytes, sizeof(bytes), &record) && record.mtu == 0);
}
