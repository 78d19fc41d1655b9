/* An address handle, counted, since sends that are still with the hardware refer to it. */
#ifndef UDGRAM_QUEUE_PATH_H
#define UDGRAM_QUEUE_PATH_H

#include "transport/memory/link.h"

struct path {
	struct device_path device;
	struct link *link;
	udg_peer_id peer;
	struct path *next; /* once its peer has let go of it */
	uint32_t refs;
	uint32_t last_send; /* then, too: the low bits of the head that the tail must reach */
};

/* BLOCKING. The path takes over the caller's reference to `link`, unless this fails. */
int path_create(struct link *link, const struct route *route, udg_peer_id peer, struct path **path);

void path_put(struct path *path);

static inline struct path *path_of(const struct tx_desc *desc)
{
	return container_of(desc->path, struct path, device);
}

#endif
