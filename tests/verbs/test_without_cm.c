/* A device on a port that has no IP address, or on a machine where rdma_cm cannot be used. */
#include "tests/verbs/rig.h"

static void check_no_names(struct rig *rig, const char *why)
{
	const union netaddr name = rig_address("127.0.0.1:7000");
	const union netaddr group = rig_address("239.1.1.1:1");
	struct route route;

	CHECK(!rig->device->caps.resolves_names);
	CHECK_CONTAINS(rig->device->caps.why_no_names, why);
	CHECK_EQ(OP(rig, resolve, &name, 1, &route), -EOPNOTSUPP);
	CHECK_EQ(OP(rig, join, &group, 2, &route), -EOPNOTSUPP);
	OP(rig, cancel, 1);
	CHECK(!rig_has_event(rig));
}

/* It sends by a route that holds only what a peer says of itself, receives, and recovers. */
static void check_it_works(struct rig *rig)
{
	const struct device_identity *identity = &rig->device->identity;
	const struct route route = { .address = identity->address,
				     .qkey = identity->qkey,
				     .mtu = 512 };
	const uint32_t sent = mock.sent_count;

	CHECK_EQ(BLOCKING(rig, create_path, &route, &rig->path), 0);
	rig_send(rig, 1);
	CHECK_EQ(mock.sent_count, sent + 1);
	CHECK_EQ(mock.sent[sent].ah.grh.sgid_index, identity->gid_index);
	rig_deliver(rig, 1);
	CHECK_EQ(rig_receive(rig), 1);
	rig_port_event(rig, IBV_EVENT_SM_CHANGE, (int)identity->device_port);
	CHECK_EQ(rig_await_event(rig).type, DEVICE_EVENT_ADDRESS_CHANGE);
	CHECK_EQ(CONTROL0(rig, refresh), REFRESH_NEW_PATHS);
	rig_dispose(rig, rig_rebuild(rig));
}

MOCK_TEST(an_address_picks_its_port_and_partition_without_rdma_cm)
{
	const struct device_identity *identity;
	struct rig *rig;

	mock.cm_open_error = ENODEV;
	mock.addresses[6].pkey = 0x8005;
	rig = rig_open(IB_HOST_2, WITH(.port = 7000));
	identity = &rig->device->identity;
	CHECK_CONTAINS(netaddr_text(&identity->bound).text, IB_HOST_2 ":7000");
	CHECK(identity->device_port == 2 && identity->pkey == 0x8005 && !identity->needs_grh);
	CHECK_EQ(identity->fabric, FABRIC_TYPE_INFINIBAND);
	CHECK_EQ(identity->interface, MOCK_IPOIB_INTERFACE + 6);
	check_no_names(rig, "rdma_cm is missing");
	check_it_works(rig);
}

MOCK_TEST(a_cm_that_refuses_is_done_without)
{
	struct rig *rig = rig_open(ROCE_HOST, DEFAULTS);

	CHECK(rig->device->caps.resolves_names && !rig->device->caps.why_no_names);
	mock.cm_bind_error = ENODEV;
	check_no_names(rig_open(ROCE_HOST, DEFAULTS), "cannot bind");
	mock.cm_open_error = EACCES;
	check_no_names(rig_open(ROCE_HOST, DEFAULTS), "may not open");
}

MOCK_TEST(an_infiniband_port_opens_without_ipoib_but_yields_to_one_with_an_address)
{
	struct rig *rig;

	mock_remove_address(IB_HOST);
	mock_remove_address(IB_HOST_2);
	CHECK_CONTAINS(rig_open(NULL, DEFAULTS)->device->identity.name, "roce0");
	mock.devices[MOCK_ROCE].is_absent = true;
	rig = rig_open(NULL, WITH(.port = 7000));
	CHECK_CONTAINS(netaddr_text(&rig->device->identity.bound).text, "[::]:7000");
	CHECK(rig->device->identity.address.lid == 7 && rig->device->identity.pkey == 0xffff);
	check_no_names(rig, "IPoIB");
	check_it_works(rig);

	mock_port(MOCK_IB, 2)->pkeys[2] = 0; /* which leaves it a limited member of the default */
	rig = rig_open(NULL, WITH(.name = "ib0", .device_port = 2, .is_reopen = true));
	CHECK(rig->device->identity.address.lid == 9 && rig->device->identity.pkey == 0x8005);
}

MOCK_TEST(a_roce_port_opens_with_only_a_link_local_gid)
{
	const struct device_identity *identity;
	struct rig *rig;

	mock.devices[MOCK_IB].is_absent = true;
	mock_remove_address(ROCE_HOST);
	mock_remove_address(ROCE_HOST_6);
	for (uint32_t i = 2; i < 6; i++)
		mock_set_gid(mock_port(MOCK_ROCE, 1), i, NULL, IBV_GID_TYPE_IB);
	rig = rig_open(NULL, DEFAULTS);
	identity = &rig->device->identity;
	CHECK(netaddr_is_wildcard(&identity->bound) && identity->gid_index == 1);
	CHECK(identity->fabric == FABRIC_TYPE_ROCE_V2 && identity->needs_grh);
	CHECK_EQ(identity->interface, MOCK_ROCE_INTERFACE);
	check_no_names(rig, "no usable IP address");
	check_it_works(rig);
	rig = rig_open(NULL, WITH(.flags = UDG_USE_GID_INDEX, .gid_index = 0));
	CHECK_EQ(rig->device->identity.fabric, FABRIC_TYPE_ROCE_V1);
}
