/* The switches and the wire: where an address vector leads, and the headers that arrive. */
#ifndef UDGRAM_TESTS_MLX5_FABRIC_ROUTE_H
#define UDGRAM_TESTS_MLX5_FABRIC_ROUTE_H

#include <infiniband/mlx5dv.h>

#include "tests/mlx5/fabric/address.h"
#include "tests/mlx5/fabric/link.h"

/* What ARP or neighbour discovery would answer on this node's `port`. */
bool route_resolve(uint32_t port, const uint8_t gid[GID_BYTES], uint8_t mac[MAC_BYTES]);

/* Whether `av` has the source GID that it needs to leave through `port`. */
bool route_is_valid(uint32_t port, const struct mlx5_wqe_av *av);

/*
 * Addresses a packet that leaves this node's `port`, and whose length and QPNs are set. Returns
 * false if it is lost on the way.
 */
bool route_packet(uint32_t port, const struct mlx5_wqe_av *av, struct packet *packet);

#endif
