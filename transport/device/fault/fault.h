/*
 * The fault device: it wraps another and changes only what that one appears to do. Nothing above
 * the ops table can tell an injected fault from a real one.
 */
#ifndef UDGRAM_DEVICE_FAULT_FAULT_H
#define UDGRAM_DEVICE_FAULT_FAULT_H

#include "transport/device/device.h"
#include "transport/device/fault/plan.h"

/* BLOCKING. Opens a device with `open` and wraps it. Fails while the plan has the device gone. */
int fault_device_open(struct fault_plan *plan, device_open_fn *open,
		      const struct device_config *config, struct device **device,
		      struct udg_error *error);

#endif
