/* The verbs device: a UD queue pair through libibverbs, with addresses from librdmacm. */
#ifndef UDGRAM_DEVICE_VERBS_VERBS_H
#define UDGRAM_DEVICE_VERBS_VERBS_H

#include "transport/device/device.h"

/* Returns -ENXIO if no RDMA device serves the address: the one failure that `auto` passes over. */
device_open_fn verbs_device_open;

#endif
