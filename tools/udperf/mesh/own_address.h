/* The address that a rank binds, and the one that it gives to the others. */
#ifndef UDPERF_MESH_OWN_ADDRESS_H
#define UDPERF_MESH_OWN_ADDRESS_H

#include "tools/udperf/mesh/seat.h"

struct own_address {
	char bind[HOST_CAPACITY + 8];
	char offer[HOST_CAPACITY];     /* empty for "wherever you reach rank 0" */
	char udp_offer[HOST_CAPACITY]; /* for ranks with no RDMA port; empty for the same */
};

void own_address_choose(struct own_address *address, const struct options *options,
			const struct seat *seat, int control_fd);

/* The first address of `name`, as text. */
bool host_resolve(const char *name, char numeric[HOST_CAPACITY], struct udg_error *error);

#endif
