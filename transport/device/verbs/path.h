/* Routes to address handles, and the CM's answers to routes. */
#ifndef UDGRAM_DEVICE_VERBS_PATH_H
#define UDGRAM_DEVICE_VERBS_PATH_H

#include <infiniband/verbs.h>
#include <stdatomic.h>

#include "transport/device/device.h"

/* Our end of every path. Helper threads read it, so the one field that changes is atomic. */
struct verbs_origin {
	struct ibv_pd *pd;
	atomic_uint gid_index;
	uint32_t qkey;
	uint32_t mtu;
	uint8_t port;
	uint8_t service_level; /* these two override the route's, unless they are zero */
	uint8_t traffic_class;
	bool is_roce;
	bool needs_grh;
};

/* BLOCKING, both. On RoCE the kernel looks up the MAC address afresh for each. */
int verbs_path_create(const struct verbs_origin *origin, const struct route *route,
		      struct device_path *path);
void verbs_path_destroy(struct device_path *path);

/* The route has no QPN, Q_Key or MTU yet. */
struct route verbs_route_from(const struct ibv_ah_attr *attr);

#endif
