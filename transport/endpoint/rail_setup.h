/* Which rails an endpoint opens, by its settings, and on which port number. */
#ifndef UDGRAM_ENDPOINT_RAIL_SETUP_H
#define UDGRAM_ENDPOINT_RAIL_SETUP_H

#include "transport/endpoint/endpoint.h"

/* Opens them, and fills in the port, the address family and the udp policy of `peers`. */
int rail_setup(struct udg_endpoint *endpoint, struct peers_config *peers, struct udg_error *error);

#endif
