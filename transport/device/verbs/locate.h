/* Chooses the IP address, the device and the port that a configuration stands for. */
#ifndef UDGRAM_DEVICE_VERBS_LOCATE_H
#define UDGRAM_DEVICE_VERBS_LOCATE_H

#include "transport/device/verbs/port.h"

/* BLOCKING. Opens *port and says which address it serves; -ENXIO is as in verbs.h. */
int verbs_locate(const struct device_config *config, struct verbs_port *port,
		 union netaddr *address, struct udg_error *error);

/* ibv_get_device_list(), for which a kernel without RDMA is no error: *devices is then NULL. */
int verbs_list_devices(struct ibv_device ***devices, struct udg_error *error);

#endif
