/* Closing an endpoint. The order is what makes it safe, so it is all in one place. */
#ifndef UDGRAM_ENDPOINT_CLOSE_H
#define UDGRAM_ENDPOINT_CLOSE_H

#include "transport/endpoint/endpoint.h"

/* All of udg_close(), once no turn is running. It takes a half-opened endpoint too. */
void endpoint_destroy(struct udg_endpoint *endpoint);

/* The finish() of struct poller_client. */
void endpoint_finish(void *client);

#endif
