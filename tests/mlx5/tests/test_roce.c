/* Two RoCE ports on separate planes, with an MTU of 1024. */
#include <errno.h>
#include <netinet/ip.h>
#include <string.h>

#include "tests/mlx5/tests/rig.h"

enum {
	V1_LINK_LOCAL,
	V2_LINK_LOCAL,
	V1_IPV4,
	V2_IPV4,
	EMPTY_GID,
};

static struct ibv_ah_attr path_to(uint8_t port, uint8_t gid_index)
{
	struct ibv_ah_attr path = {
		.is_global = 1,
		.port_num = 1,
		.grh = { .sgid_index = gid_index, .hop_limit = 64, .traffic_class = 0x68 },
	};

	CHECK_EQ(ibv_query_gid(rig.context, port, gid_index, &path.grh.dgid), 0);
	return path;
}

TEST(gid_table_has_each_address_as_v1_and_v2)
{
	struct ibv_gid_entry entries[16];

	rig_open(1);
	CHECK(port_of(1).link_layer == IBV_LINK_LAYER_ETHERNET && port_of(1).lid == 0);
	CHECK_EQ(ibv_query_gid_table(rig.context, entries, 16, 0), 2 * EMPTY_GID);
	for (size_t i = 0; i < 2 * EMPTY_GID; i++)
		CHECK_EQ(entries[i].gid_type, i % 2 ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1);
	CHECK_EQ(ibv_query_gid_ex(rig.context, 1, EMPTY_GID, entries, 0), ENODATA);
	rig_close();
}

TEST(ipv4_header_fills_the_second_half_of_the_grh)
{
	uint32_t sum = 0;
	struct iphdr ip;

	rig_open(1);
	rig_aim(path_to(1, V2_IPV4));
	CHECK_EQ(expect_delivery().wc_flags, IBV_WC_GRH);
	memcpy(&ip, rig.in + 20, sizeof(ip));
	CHECK(ip.version == 4 && ip.protocol == IPPROTO_UDP && ip.ttl == 64 && ip.tos == 0x68);
	CHECK_EQ(be32toh(ip.saddr), INADDR_LOOPBACK);
	CHECK_EQ(be16toh(ip.tot_len), 20 + 8 + 12 + 8 + 64 + 4);
	for (size_t i = 20; i < GRH; i += 2)
		sum += rig.in[i] * 256U + rig.in[i + 1];
	CHECK_EQ(sum % 0xffff, 0);
	rig_close();
}

TEST(libibverbs_finds_the_way_back_from_each_kind_of_header)
{
	rig_open(1);
	for (uint8_t index = 0; index < (uint8_t)EMPTY_GID; index++) {
		const struct ibv_ah_attr path = path_to(1, index);
		struct ibv_ah_attr back;
		struct ibv_wc wc;

		rig_aim(path);
		wc = expect_delivery();
		CHECK_EQ(ibv_init_ah_from_wc(rig.context, 1, &wc, (void *)rig.in, &back), 0);
		CHECK_EQ(back.grh.sgid_index, index);
		CHECK_EQ(memcmp(back.grh.dgid.raw, path.grh.dgid.raw, sizeof(path.grh.dgid.raw)),
			 0);
	}
	rig_close();
}

TEST(address_must_be_on_the_plane_and_match_its_source_gid)
{
	struct ibv_ah_attr path;

	rig_open(2);
	path = path_to(2, V2_IPV4);
	CHECK(!ibv_create_ah(rig.pd, &path) && errno == ETIMEDOUT);
	path = path_to(1, V2_IPV4);
	path.grh.sgid_index = V2_LINK_LOCAL;
	CHECK(!ibv_create_ah(rig.pd, &path) && errno == EINVAL);
	path = path_to(1, V2_LINK_LOCAL);
	path.grh.sgid_index = EMPTY_GID;
	CHECK(!ibv_create_ah(rig.pd, &path) && errno == EINVAL);
	rig_close();
}

TEST(send_is_bound_by_the_active_mtu)
{
	rig_open(1);
	CHECK_EQ(port_of(1).active_mtu, IBV_MTU_1024);
	rig_aim(path_to(1, V2_IPV4));
	post_send(sge_of(rig.out, 1025));
	expect_wc(rig.a.cq, IBV_WC_LOC_LEN_ERR);
	expect_misuse("the MTU is 1024");
	rig_close();
}
