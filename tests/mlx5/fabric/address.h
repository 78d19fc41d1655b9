/* The addresses that a port is born with: its GUID, MAC, GIDs and P_Keys. */
#ifndef UDGRAM_TESTS_MLX5_FABRIC_ADDRESS_H
#define UDGRAM_TESTS_MLX5_FABRIC_ADDRESS_H

#include <stdbool.h>
#include <stdint.h>

enum {
	GID_BYTES = 16,
	MAC_BYTES = 6,
	GID_TABLE_SIZE = 8,
};

enum gid_type {
	GID_EMPTY,
	GID_IB,
	GID_ROCE_V1,
	GID_ROCE_V2,
};

/* Port 0 gives the node's own GUID. */
uint64_t address_guid(uint32_t node, uint32_t port);
void address_mac(uint32_t node, uint32_t port, uint8_t mac[MAC_BYTES]);
enum gid_type address_gid(uint32_t node, uint32_t port, uint32_t index, uint8_t gid[GID_BYTES]);
bool address_has_gid(uint32_t node, uint32_t port, const uint8_t gid[GID_BYTES]);
bool address_is_ipv4(const uint8_t gid[GID_BYTES]);

uint16_t address_pkey_count(uint32_t port);
uint16_t address_pkey(uint32_t index);

#endif
