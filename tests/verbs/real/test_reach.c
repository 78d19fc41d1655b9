/* Devices in a guest that loses rdma_cm, and then its IP addresses. The tests run in this order. */
#include <net/if.h>
#include <stdlib.h>

#include "tests/device/rig.h"
#include "tests/verbs/real/command.h"
#include "transport/device/select.h"

#define NETDEV " dev $UDGRAM_TEST_NETDEV "

static uint32_t netdev_index(void)
{
	const char *name = getenv("UDGRAM_TEST_NETDEV");

	return name ? if_nametoindex(name) : 0;
}

/* Making a path sends nothing. */
static struct device_path udp_path_to(const char *host)
{
	const struct device_config config = { .backend = UDG_BACKEND_UDP };
	struct device_path path;
	struct device_path copy;
	struct host_port name;
	union netaddr address;
	struct device *device;
	struct route route;

	CHECK(host_port_parse(host, &name, NULL) == 0 && netaddr_from_literal(&name, &address));
	CHECK_EQ(device_open(&config, &device, NULL), 0);
	CHECK_EQ(device->ops->resolve(device, &address, 1, &route), 1);
	CHECK_EQ(device->ops->create_path(device, &route, &path), 0);
	copy = path;
	device->ops->destroy_path(device, &path);
	device->ops->destroy(device);
	return copy;
}

TEST(a_new_udp_path_has_the_interface_and_the_mtu_of_its_route)
{
	static const char *const hosts[] = { "192.0.2.1:9", "192.0.2.9:9", "[2001:db8::1]:9",
					     "[2001:db8::9]:9" };

	require_disposable_network();
	for (size_t i = 0; i < ARRAY_SIZE(hosts); i++)
		CHECK_EQ(udp_path_to(hosts[i]).interface, netdev_index());
	command_run("ip link set" NETDEV "mtu 1280");
	CHECK_EQ(udp_path_to("192.0.2.9:9").mtu, 1280 - 28);
	command_run("ip link set" NETDEV "mtu 4500");
	CHECK_EQ(udp_path_to("192.0.2.9:9").mtu, DEVICE_MTU_MAX);
}

static void check_exchange(const char *bind, const char *why_no_names)
{
	struct rig *a = rig_open(&(struct rig_options){ .bind = bind });
	struct rig *b = rig_open(&(struct rig_options){ .bind = bind });
	const struct device_identity *identity = &b->device->identity;
	const struct route there = { .address = identity->address, .qkey = identity->qkey };

	CHECK_EQ(identity->fabric, FABRIC_TYPE_ROCE_V2);
	CHECK_EQ(identity->interface, netdev_index());
	CHECK_CONTAINS(b->device->caps.why_no_names, why_no_names);
	rig_post(a, rig_path_by_route(a, &there), 4, 88);
	TURN_UNTIL(b->received == 4);
	rig_post(b, rig_path_by_route(b, &(struct route){ .address = b->last_train.source }), 4,
		 88);
	TURN_UNTIL(a->received == 4);
	rigs_close();
}

RIG_TEST(packets_pass_without_rdma_cm)
{
	require_disposable_network();
	command_run("rm /dev/infiniband/rdma_cm");
	check_exchange(NULL, "rdma_cm is missing");
	check_exchange("127.0.0.1", "rdma_cm is missing");
}

RIG_TEST(packets_pass_with_only_a_link_local_gid)
{
	require_disposable_network();
	command_run("ip address flush" NETDEV "scope global");
	check_exchange("", "no usable IP address");
}
