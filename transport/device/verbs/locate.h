/* Chooses the device, the port and the IP address that a configuration stands for. */
#ifndef UDGRAM_DEVICE_VERBS_LOCATE_H
#define UDGRAM_DEVICE_VERBS_LOCATE_H

#include "transport/device/verbs/port.h"

/*
 * BLOCKING. Opens *port and says which address it serves, or the IPv6 wildcard if none. -ENXIO is
 * as in verbs.h.
 */
int verbs_locate(const struct device_config *config, struct verbs_port *port,
		 union netaddr *address, struct udg_error *error);

#endif
