/* Which device, port, GID and P_Key are chosen, what is granted, and how a failure reads. */
#include "tests/verbs/rig.h"

static void check_choice(const char *host, struct device_config config, const char *device,
			 const char *address, uint32_t gid_index)
{
	struct rig *rig = rig_open(host, config);
	const struct device_identity *identity = &rig->device->identity;

	CHECK_CONTAINS(identity->name, device);
	CHECK_CONTAINS(netaddr_host_text(&identity->bound).text, address);
	CHECK_EQ(identity->gid_index, gid_index);
	CHECK(netaddr_port(&identity->bound) != 0);
	rig_close(rig);
}

static void check_refusal(const char *host, struct device_config config, int code, const char *text)
{
	struct rig *rig;

	CHECK_EQ(rig_try(&rig, host, config), code);
	CHECK_CONTAINS(rig->error.message, text);
}

MOCK_TEST(a_wildcard_takes_the_first_active_port_with_an_address)
{
	check_choice(NULL, DEFAULTS, "ib0", IB_HOST, 0);
	check_choice("0.0.0.0", WITH(.device_port = 2), "ib0", IB_HOST_2, 0);
	mock_port(MOCK_IB, 1)->attr.state = IBV_PORT_INIT;
	check_choice(NULL, DEFAULTS, "ib0", IB_HOST_2, 0);
	mock.devices[MOCK_IB].device.transport_type = IBV_TRANSPORT_IWARP;
	check_choice(NULL, DEFAULTS, "roce0", ROCE_HOST, 5);
}

MOCK_TEST(a_link_local_gid_is_not_preferred_unless_asked_for)
{
	check_choice(NULL, WITH(.name = "roce0"), "roce0", ROCE_HOST, 5);
	check_choice("::", DEFAULTS, "roce0", ROCE_HOST_6, 3);
	check_choice(NULL, WITH(.name = "roce0", .flags = UDG_USE_GID_INDEX, .gid_index = 1),
		     "roce0", "fe80::1", 1);
	mock_remove_address(ROCE_HOST);
	check_choice(NULL, WITH(.name = "roce0"), "roce0", ROCE_HOST_6, 3);
	mock_remove_address(ROCE_HOST_6);
}

MOCK_TEST(roce_v1_is_used_only_by_index_or_for_want_of_v2)
{
	check_choice(ROCE_HOST, WITH(.flags = UDG_USE_GID_INDEX, .gid_index = 4), "roce0",
		     ROCE_HOST, 4);
	mock_port(MOCK_ROCE, 1)->gids[5].gid_index = 256; /* which no address handle can name */
	check_choice(ROCE_HOST, DEFAULTS, "roce0", ROCE_HOST, 4);
}

MOCK_TEST(a_gid_index_must_exist_and_match_the_address)
{
	check_refusal(ROCE_HOST, WITH(.flags = UDG_USE_GID_INDEX, .gid_index = 7), -EINVAL,
		      "no GID at index 7");
	check_refusal(ROCE_HOST, WITH(.flags = UDG_USE_GID_INDEX, .gid_index = 3), -EINVAL,
		      "not that of the address 192.0.2.1");
}

static uint32_t pkey_index_for(struct device_config config)
{
	struct rig *rig = rig_open(IB_HOST, config);
	const uint32_t index = mock_qp_attr(rig->qp).pkey_index;

	CHECK_EQ(rig->device->identity.pkey_index, index);
	rig_close(rig);
	return index;
}

MOCK_TEST(the_pkey_is_found_by_value_with_full_membership_first)
{
	CHECK_EQ(pkey_index_for(DEFAULTS), 2);
	CHECK_EQ(pkey_index_for(WITH(.pkey = 0x0005)), 0);
	CHECK_EQ(pkey_index_for(WITH(.pkey = 0x8006)), 3);
	CHECK_EQ(pkey_index_for(WITH(.flags = UDG_USE_PKEY_INDEX, .pkey_index = 1)), 1);
	mock.addresses[5].pkey = 0x8006; /* a child interface's */
	CHECK_EQ(pkey_index_for(DEFAULTS), 3);
	check_refusal(IB_HOST, WITH(.pkey = 0x8009), -EADDRNOTAVAIL, "P_Key 0x8009");
	check_refusal(IB_HOST, WITH(.pkey = 0x8000), -EINVAL, "P_Key 0x8000");
	check_refusal(IB_HOST, WITH(.flags = UDG_USE_PKEY_INDEX, .pkey_index = 5), -EINVAL,
		      "no P_Key at index 5");
	check_refusal(IB_HOST, WITH(.flags = UDG_USE_PKEY_INDEX, .pkey_index = 99), -EINVAL,
		      "no P_Key at index 99");
}

MOCK_TEST(only_the_lack_of_a_serving_device_lets_auto_move_on)
{
	check_refusal("127.0.0.1", DEFAULTS, -ENXIO, "loopback");
	check_refusal("203.0.113.1", DEFAULTS, -ENXIO, "203.0.113.1 is not an address of any");
	check_refusal(ROCE_HOST, WITH(.name = "ib0"), -EADDRNOTAVAIL, "not an address of ib0");
	check_refusal(NULL, WITH(.name = "ib0", .device_port = 3), -EADDRNOTAVAIL, "port 3 of ib0");
	check_refusal(NULL, WITH(.name = "mlx5_9"), -ENODEV, "\"mlx5_9\"");

	mock_port(MOCK_IB, 1)->attr.state = IBV_PORT_INIT;
	check_refusal(IB_HOST, DEFAULTS, -ENETDOWN, "subnet manager");
	mock.devices[MOCK_IB].is_absent = true;
	mock_port(MOCK_ROCE, 1)->attr.state = IBV_PORT_DOWN;
	check_refusal(NULL, DEFAULTS, -ENXIO, "roce0 port 1 is not active");
	mock.devices[MOCK_ROCE].open_error = EACCES;
	check_refusal(NULL, DEFAULTS, -EACCES, "/dev/infiniband/uverbs1");
	check_refusal(ROCE_HOST, DEFAULTS, -EACCES, "cannot open the RDMA device roce0");
	mock.devices[MOCK_ROCE].is_absent = true;
	check_refusal(NULL, DEFAULTS, -ENXIO, "has no RDMA device");
	mock_fail_after(1, EPERM);
	check_refusal(NULL, DEFAULTS, -EPERM, "cannot list the RDMA devices");
	mock_fail_after(1, ENOSYS); /* ibv_get_device_list(), on a kernel without RDMA */
	check_refusal(NULL, DEFAULTS, -ENXIO, "has no RDMA device");
}

MOCK_TEST(an_address_of_the_host_takes_the_first_port_if_verbs_was_asked_for)
{
	check_choice("127.0.0.1", WITH(.backend = UDG_BACKEND_VERBS), "ib0", IB_HOST, 0);
	check_choice("203.0.113.1", WITH(.name = "roce0"), "roce0", ROCE_HOST, 5);
	check_choice(IB_HOST_2, WITH(.backend = UDG_BACKEND_VERBS), "ib0", IB_HOST_2, 0);
	check_refusal("203.0.113.9", WITH(.name = "ib0"), -EADDRNOTAVAIL, "not an address of ib0");
	check_refusal("203.0.113.1", WITH(.name = "ib0", .is_reopen = true), -EADDRNOTAVAIL,
		      "not an address of ib0");
}

MOCK_TEST(a_device_without_ud_is_passed_over_unless_named)
{
	mock.devices[MOCK_IB].has_no_ud = true;
	check_choice(NULL, DEFAULTS, "roce0", ROCE_HOST, 5);
	check_refusal(IB_HOST, DEFAULTS, -ENXIO, "ib0 has no UD queue pairs");
	check_refusal(NULL, WITH(.name = "ib0"), -EOPNOTSUPP, "ib0 has no UD queue pairs");
	mock.devices[MOCK_ROCE].is_absent = true;
	check_refusal(NULL, DEFAULTS, -ENXIO, "ib0 has no UD queue pairs");
}

MOCK_TEST(a_fabric_without_a_subnet_manager_is_named_as_such)
{
	mock.devices[MOCK_ROCE].is_absent = true;
	mock_port(MOCK_IB, 1)->attr.state = IBV_PORT_INIT;
	mock_port(MOCK_IB, 2)->attr.state = IBV_PORT_DOWN;
	mock_remove_address(IB_HOST);
	mock_remove_address(IB_HOST_2);
	check_refusal(NULL, DEFAULTS, -ENXIO, "port 1 has a link, but no subnet manager");
}

MOCK_TEST(a_port_is_taken_until_shutdown)
{
	struct rig *first = rig_open(IB_HOST, WITH(.port = 7000));

	check_refusal(IB_HOST, WITH(.port = 7000), -EADDRINUSE, "198.51.100.1:7000 is in use");
	OP0(first, shutdown);
	REPEAT_UNTIL(mock.ids == 0,
		     test_sleep_ms(1)); /* on a busy machine, the CM's thread is late */
	rig_open(IB_HOST, WITH(.port = 7000));
}

MOCK_TEST(slots_hold_the_ports_mtu_whatever_ours_is)
{
	struct rig *rig = rig_open(IB_HOST, WITH(.mtu = 256));
	const struct mock_packet large = { .length = 2048, .source_lid = 3 };

	CHECK_EQ(rig->device->caps.mtu, 256);
	CHECK(mock_deliver(rig->qp, &large));
	CHECK_EQ(rig_receive(rig), 1);
	CHECK_EQ(rig->trains[0].length, 2048);
	CHECK_EQ(rig_open(ROCE_HOST, WITH(.mtu = 4096))->device->caps.mtu, 1024);
}

static struct queue_limits granted(struct device_config config)
{
	struct rig *rig = rig_open(IB_HOST, config);
	const struct queue_limits limits = rig->device->limits;

	CHECK_EQ(mock_posted_receives(rig->qp), limits.rx_depth);
	CHECK_EQ(rig->qp->srq != NULL, limits.shared_receive_queue);
	rig_close(rig);
	return limits;
}

MOCK_TEST(only_what_an_srq_granted_is_used)
{
	CHECK(granted(DEFAULTS).shared_receive_queue);
	mock.srq_grant = 10;
	CHECK_EQ(granted(DEFAULTS).rx_depth, 10);
	mock.srq_grant = 127;
	CHECK_EQ(granted(DEFAULTS).rx_depth, RIG_RX_DEPTH);
}

MOCK_TEST(without_a_usable_srq_receives_go_to_the_qp)
{
	CHECK(!granted(WITH(.flags = UDG_NO_SRQ)).shared_receive_queue);
	mock.srq_sge_grant = 0;
	CHECK(!granted(DEFAULTS).shared_receive_queue);
	mock.devices[MOCK_IB].attr.max_srq = 0;
	mock.srqs_made = 0;
	CHECK_EQ(granted(DEFAULTS).rx_depth, RIG_RX_DEPTH);
	CHECK_EQ(mock.srqs_made, 0);
}

MOCK_TEST(limits_shrink_to_what_the_device_really_takes)
{
	CHECK_EQ(granted(DEFAULTS).inline_size, 128);
	CHECK_EQ(granted(WITH(.flags = UDG_NO_INLINE)).inline_size, 0);
	mock.max_inline = 100;
	CHECK_EQ(granted(DEFAULTS).inline_size, 64);
	CHECK_EQ(granted(DEFAULTS).tx_depth, RIG_TX_DEPTH);
	mock.real_max_wr = 40;
	CHECK_EQ(granted(DEFAULTS).tx_depth, 32);
	CHECK_EQ(granted(DEFAULTS).inline_size, 64);
	mock.devices[MOCK_IB].attr.max_sge = 2;
	CHECK_EQ(granted(DEFAULTS).max_parts, 1);
	mock.real_max_wr = 1;
	check_refusal(IB_HOST, DEFAULTS, -EINVAL, "cannot create a UD queue pair on ib0");
}

struct listing {
	struct udg_port_info ports[4];
	struct udg_gid last_gids[4];
	size_t count;
};

static void keep_port(const struct udg_port_info *port, void *user)
{
	struct listing *listing = user;

	if (port->gid_count)
		listing->last_gids[listing->count] = port->gids[port->gid_count - 1];
	listing->ports[listing->count++] = *port;
}

MOCK_TEST(the_port_list_tells_what_open_would_choose)
{
	struct listing all = { 0 };

	mock_port(MOCK_IB, 2)->attr.state = IBV_PORT_DOWN;
	CHECK_EQ(udg_port_list(keep_port, &all, NULL), 3);
	CHECK_EQ(all.ports[0].link_layer, UDG_LINK_INFINIBAND);
	CHECK_EQ(all.ports[0].lid, 7);
	CHECK_EQ(all.ports[0].mtu, 2048);
	CHECK_EQ(all.ports[0].gid_count, 1);
	CHECK_EQ(all.last_gids[0].roce_version, 0);
	CHECK_CONTAINS(all.ports[0].address, IB_HOST);
	CHECK(!all.ports[1].active && !all.ports[1].address[0] && all.ports[1].gid_index == -1);
	CHECK_EQ(all.ports[2].link_layer, UDG_LINK_ETHERNET);
	CHECK_EQ(all.ports[2].gid_count, 6);
	CHECK_EQ(all.ports[2].gid_index, 5);
	CHECK_EQ(all.last_gids[2].roce_version, 2);

	all.count = 0;
	mock_remove_address(IB_HOST);
	CHECK_EQ(udg_port_list(keep_port, &all, NULL), 3);
	CHECK(!all.ports[0].address[0] && all.ports[0].gid_index == 0);

	all.count = 0;
	mock.devices[MOCK_IB].open_error = EACCES;
	CHECK_EQ(udg_port_list(keep_port, &all, NULL), 2);
	CHECK_EQ(all.ports[0].error, -EACCES);
	CHECK_EQ(udg_port_list(NULL, NULL, NULL), -EINVAL);
}
