/* The `rails` setting, as a list of devices to open. */
#ifndef UDGRAM_SETTINGS_RAIL_PLAN_H
#define UDGRAM_SETTINGS_RAIL_PLAN_H

#include "transport/settings/settings.h"

#define RAIL_PLAN_RDMA_MAX 4u
#define RAIL_PLAN_UDP_MAX 8u

struct rail_plan {
	bool is_default; /* the setting is unset, and the one device is the usual choice */
	bool is_all;
	uint32_t count;
	uint32_t rdma_count;
	struct device_config devices[RAIL_PLAN_RDMA_MAX + RAIL_PLAN_UDP_MAX];
};

int rail_plan_make(struct rail_plan *plan, const struct settings *settings, struct log *log,
		   struct udg_error *error);

/* A udp device on the bind address. */
struct device_config rail_plan_listener(const struct settings *settings);

#endif
