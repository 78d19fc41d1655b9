/* Putting a device under an endpoint and taking it away: at open and close, and for a reopen. */
#ifndef UDGRAM_ENDPOINT_ATTACH_H
#define UDGRAM_ENDPOINT_ATTACH_H

#include "transport/device/fault/fault.h"
#include "transport/memory/domain.h"

/* All that opening a device needs, by value, since it may outlive the endpoint. */
struct domain_order {
	struct device_config device;
	struct arena_request arena;
	device_open_fn *open;
	struct fault_plan *faults; /* or NULL */
	struct worker *worker;
};

struct domain_order attach_order(const struct udg_endpoint *endpoint);

/* BLOCKING. */
int attach_open_domain(const struct domain_order *order, struct domain **domain,
		       struct udg_error *error);

/* Drops a link that never became the endpoint's. */
void attach_discard_domain(struct domain *domain);

/* Starts the device's queues and watches its descriptors. It takes `domain` even if it fails. */
int attach_domain(struct udg_endpoint *endpoint, struct domain *domain, struct udg_error *error);

/* Shuts the device down and lets go of it. The caller then parks the ring, if it was in use. */
void attach_release(struct udg_endpoint *endpoint);

/* Brings what udg_info_get() and udg_raw_address_get() say up to date with the device. */
void attach_describe(struct udg_endpoint *endpoint);

#endif
