/*
 * The port in use, and our GID and P_Key on it. Both are known by value, since indexes move.
 * Every function that asks the device is BLOCKING.
 */
#ifndef UDGRAM_DEVICE_VERBS_PORT_H
#define UDGRAM_DEVICE_VERBS_PORT_H

#include <infiniband/verbs.h>

#include "transport/device/device.h"

/* Where the kernel says that an IP address lives. */
struct verbs_binding {
	union netaddr address;
	char device[UDG_DEVICE_NAME_MAX];
	uint8_t port;
	union ibv_gid gid; /* these two on InfiniBand only */
	uint16_t pkey;
};

struct verbs_port {
	struct ibv_context *context; /* our own: an async event reaches only one reader */
	struct ibv_device_attr limits;
	uint8_t number;
	bool is_roce;
	bool needs_grh;
	uint32_t mtu;
	uint32_t interface; /* that a link-local GID must be on, or zero for any */
	/* These follow the fabric, through verbs_port_refresh(). */
	struct ibv_gid_entry gid;
	uint16_t lid;
	uint16_t pkey;
	uint16_t pkey_index;
};

static inline uint32_t verbs_mtu_bytes(uint32_t code)
{
	return code >= IBV_MTU_256 && code <= IBV_MTU_4096 ? 128u << code : 0;
}

static inline bool verbs_port_is_up(const struct ibv_port_attr *attr)
{
	return attr->state == IBV_PORT_ACTIVE || attr->state == IBV_PORT_ACTIVE_DEFER;
}

/* Returns -ENETDOWN if the port is not active. */
int verbs_port_open(struct verbs_port *port, struct ibv_device *device,
		    const struct verbs_binding *binding, const struct device_config *config,
		    struct udg_error *error);
void verbs_port_close(struct verbs_port *port);

/* Says why ibv_open_device() has just failed. */
int verbs_explain_open_failure(struct ibv_device *device, struct udg_error *error);

/* Returns an enum refresh_result. On an error nothing has changed. */
int verbs_port_refresh(struct verbs_port *port);

/* Whether the GID and the P_Key are still where they were last found. */
bool verbs_port_tables_hold(const struct verbs_port *port);

/* The entries in use, on every port of a device. Returns their count; the caller frees them. */
int verbs_gid_table(struct ibv_context *context, uint8_t port_count,
		    struct ibv_gid_entry **entries);

struct fabric_address verbs_port_address(const struct verbs_port *port, uint32_t qpn);

#endif
