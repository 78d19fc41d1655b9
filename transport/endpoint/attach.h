/* Putting a device under an endpoint and taking it away: at open and close, and for a reopen. */
#ifndef UDGRAM_ENDPOINT_ATTACH_H
#define UDGRAM_ENDPOINT_ATTACH_H

#include "transport/device/fault/fault.h"
#include "transport/memory/link.h"

/* All that opening a device needs, by value, since it may outlive the endpoint. */
struct link_order {
	struct device_config device;
	struct arena_request arena;
	device_open_fn *open;
	struct fault_plan *faults; /* or NULL */
	struct worker *worker;
};

struct link_order attach_order(const struct udg_endpoint *endpoint);

/* BLOCKING. */
int attach_open_link(const struct link_order *order, struct link **link, struct udg_error *error);

/* Drops a link that never became the endpoint's. */
void attach_discard_link(struct link *link);

/* Starts the device's queues and watches its descriptors. It takes `link` even if it fails. */
int attach_link(struct udg_endpoint *endpoint, struct link *link, struct udg_error *error);

/* Shuts the device down and lets go of it. The caller then parks the ring, if it was in use. */
void attach_release(struct udg_endpoint *endpoint);

/* Brings what udg_info_get() and udg_raw_address_get() say up to date with the device. */
void attach_describe(struct udg_endpoint *endpoint);

#endif
