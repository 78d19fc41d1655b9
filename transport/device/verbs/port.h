/*
 * The port in use, and our GID and P_Key on it. Both are known by value, since indexes move.
 * Every function that asks the device is BLOCKING.
 */
#ifndef UDGRAM_DEVICE_VERBS_PORT_H
#define UDGRAM_DEVICE_VERBS_PORT_H

#include <infiniband/verbs.h>

#include "transport/device/device.h"
#include "transport/device/verbs/quirks.h"

/* A port, and one of the IP addresses that it serves. */
struct verbs_binding {
	struct ibv_device *device;
	uint8_t port;
	union netaddr address; /* AF_UNSPEC for none; then the rest is zero */
	union ibv_gid gid;
	uint32_t interface; /* an IPoIB interface, or the one that a link-local address is on */
	uint16_t pkey;	    /* on InfiniBand only */
};

struct verbs_port {
	struct ibv_context *context; /* our own: an async event reaches only one reader */
	struct ibv_device_attr limits;
	struct verbs_quirks quirks;
	uint8_t number;
	bool is_roce;
	bool needs_grh;
	uint32_t mtu;
	uint32_t interface; /* the IPoIB one, or that a link-local GID must be on, or zero */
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

/* Returns -ENETDOWN if the port is not active, and -EOPNOTSUPP if it has no UD queue pairs. */
int verbs_port_open(struct verbs_port *port, const struct verbs_binding *binding,
		    const struct device_config *config, struct udg_error *error);
void verbs_port_close(struct verbs_port *port);

/* Returns `result`, with a sentence for a device that would not open. */
int verbs_explain_open_failure(struct ibv_device *device, int result, struct udg_error *error);

/* Returns an enum refresh_result. On an error nothing has changed. */
int verbs_port_refresh(struct verbs_port *port);

/* Whether the GID and the P_Key are still where they were last found. */
bool verbs_port_tables_hold(const struct verbs_port *port);

/* The entries in use, on every port of a device. Returns their count; the caller frees them. */
int verbs_gid_table(struct ibv_context *context, uint8_t port_count,
		    struct ibv_gid_entry **entries);

struct fabric_address verbs_port_address(const struct verbs_port *port, uint32_t qpn);

#endif
