/* Making librdmacm's channels and ids. */
#ifndef UDGRAM_DEVICE_VERBS_CM_ID_H
#define UDGRAM_DEVICE_VERBS_CM_ID_H

#include <rdma/rdma_cma.h>

#include "transport/support/netaddr.h"

/* Reading from it never blocks. */
int cm_channel_open(struct rdma_event_channel **channel);

/* A new id in the UD port space, bound to `address`. It has no context. */
int cm_id_bind(struct rdma_event_channel *channel, const union netaddr *address,
	       struct rdma_cm_id **id);

/* May block, until the id's last message has left the port. Harmless if *id is NULL. */
void cm_id_destroy(struct rdma_cm_id **id);

#endif
