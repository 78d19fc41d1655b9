/*
 * The fault device: it wraps another and changes only what that one appears to do. Nothing above
 * the ops table can tell an injected fault from a real one.
 */
#ifndef UDGRAM_DEVICE_FAULT_FAULT_H
#define UDGRAM_DEVICE_FAULT_FAULT_H

#include "transport/device/device.h"

/* An endpoint's schedule of faults. It outlives each device, since a reopen is a cure. */
struct fault_plan;

/* `spec` may be empty. Its times count from the first packet of data, in either direction. */
int fault_plan_create(const char *spec, uint64_t seed, struct clock clock, struct fault_plan **plan,
		      struct udg_error *error);

/* Adds faults whose times count from now. The caller then gives the endpoint a turn. */
int fault_plan_add(struct fault_plan *plan, const char *spec, struct udg_error *error);

/* Counted, on any thread: each fault device and each reopen in progress has a reference. */
struct fault_plan *fault_plan_get(struct fault_plan *plan);
void fault_plan_put(struct fault_plan *plan);

/* BLOCKING. Opens a device with `open` and wraps it. Fails while the plan has the device gone. */
int fault_device_open(struct fault_plan *plan, device_open_fn *open,
		      const struct device_config *config, struct device **device,
		      struct udg_error *error);

#endif
