/* The recovery steps themselves: what each does to the device, the ring and the peers. */
#ifndef UDGRAM_ENDPOINT_STEPS_H
#define UDGRAM_ENDPOINT_STEPS_H

#include <stdbool.h>
#include <udgram.h>

int steps_resume(struct udg_endpoint *endpoint, bool from_send_error);

/* The QP has been drained. */
int steps_reset(struct udg_endpoint *endpoint);

/* -EBUSY while every spare bank is with a parked queue. */
int steps_rebuild(struct udg_endpoint *endpoint);

/* Parks the device, if there still is one, to be destroyed off the loop. */
void steps_drop_device(struct udg_endpoint *endpoint);

/* If this succeeds, recovery_reopened() follows. */
int steps_begin_reopen(struct udg_endpoint *endpoint, struct udg_error *error);

/*
 * Points unposted sends at their peers' paths, once all have been dropped. Returns false if some
 * must wait for one; with `give_up` those fail instead.
 */
bool steps_rebind(struct udg_endpoint *endpoint, bool give_up);

/* After any step: announces a new place on the fabric, and replaces paths that are stale. */
void steps_tell_peers(struct udg_endpoint *endpoint, bool paths_stale);

#endif
