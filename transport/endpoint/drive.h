/* Taking an endpoint's turns from the application's own thread. */
#ifndef UDGRAM_ENDPOINT_DRIVE_H
#define UDGRAM_ENDPOINT_DRIVE_H

#include <udgram.h>

/* Whether a turn may be taken from here. */
int drive_check(struct udg_endpoint *endpoint);

/* TIME_NEVER for a negative timeout. */
uint64_t drive_deadline_ns(const struct udg_endpoint *endpoint, int timeout_ms);

/* poller_process(), with the sentence for an error. After -ESHUTDOWN the endpoint is gone. */
int drive_until(struct udg_endpoint *endpoint, uint64_t limit_ns);

#endif
