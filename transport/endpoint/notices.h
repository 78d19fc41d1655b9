/* Passes what a rail has to say to the part of the endpoint that it concerns. */
#ifndef UDGRAM_ENDPOINT_NOTICES_H
#define UDGRAM_ENDPOINT_NOTICES_H

#include "transport/endpoint/endpoint.h"

struct rail_listener notices_listener(struct udg_endpoint *endpoint);

/* Has the poller watch the descriptors that the rail has now. */
int notices_watch_rail(struct udg_endpoint *endpoint, const struct rail *rail);

#endif
