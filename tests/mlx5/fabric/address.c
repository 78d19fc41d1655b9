#include "tests/mlx5/fabric/address.h"

#include <endian.h>
#include <string.h>

#include "tests/mlx5/fabric/fabric.h"

/* As Linux fills a RoCE table: the link-local address, then the IPv4 one, each as v1 and v2. */
enum {
	FIRST_IPV4_GID = 2,
	ROCE_GIDS = 4,
};

static const uint8_t ipv4_prefix[12] = { [10] = 0xff, [11] = 0xff };

/* The default partition, a full and a limited member of another, and an empty entry. */
static const uint16_t pkeys[] = { 0xffff, 0x8001, 0x0001, 0 };

uint64_t address_guid(uint32_t node, uint32_t port)
{
	return UINT64_C(0x0002c90300000000) | (node + 1) << 8 | port;
}

void address_mac(uint32_t node, uint32_t port, uint8_t mac[MAC_BYTES])
{
	const uint8_t bytes[MAC_BYTES] = {
		0x02, 0x02, 0xc9, 0, (uint8_t)(node + 1), (uint8_t)port
	};

	memcpy(mac, bytes, MAC_BYTES);
}

enum gid_type address_gid(uint32_t node, uint32_t port, uint32_t index, uint8_t gid[GID_BYTES])
{
	const uint64_t link_local[] = { htobe64(UINT64_C(0xfe80) << 48),
					htobe64(address_guid(node, port)) };
	/* A loopback address, so that a program may also bind a socket to it. */
	const uint8_t ipv4[] = { 127, 0, (uint8_t)(port - 1), (uint8_t)(node + 1) };

	memset(gid, 0, GID_BYTES);
	if (index >= (fabric_is_roce(port) ? ROCE_GIDS : 1))
		return GID_EMPTY;
	if (index < FIRST_IPV4_GID) {
		memcpy(gid, link_local, GID_BYTES);
	} else {
		memcpy(gid, ipv4_prefix, sizeof(ipv4_prefix));
		memcpy(gid + sizeof(ipv4_prefix), ipv4, sizeof(ipv4));
	}
	if (!fabric_is_roce(port))
		return GID_IB;
	return index % 2 ? GID_ROCE_V2 : GID_ROCE_V1;
}

bool address_has_gid(uint32_t node, uint32_t port, const uint8_t gid[GID_BYTES])
{
	uint8_t own[GID_BYTES];

	return address_gid(node, port, address_is_ipv4(gid) ? FIRST_IPV4_GID : 0, own) !=
		       GID_EMPTY &&
	       memcmp(own, gid, GID_BYTES) == 0;
}

bool address_is_ipv4(const uint8_t gid[GID_BYTES])
{
	return memcmp(gid, ipv4_prefix, sizeof(ipv4_prefix)) == 0;
}

uint16_t address_pkey_count(uint32_t port)
{
	return fabric_is_roce(port) ? 1 : sizeof(pkeys) / sizeof(pkeys[0]);
}

uint16_t address_pkey(uint32_t index)
{
	return pkeys[index];
}
