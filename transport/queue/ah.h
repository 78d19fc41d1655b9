/* An address handle, counted, since sends that are still with the hardware refer to it. */
#ifndef UDGRAM_QUEUE_AH_H
#define UDGRAM_QUEUE_AH_H

#include "transport/memory/domain.h"

struct ah {
	struct device_path device;
	struct domain *domain;
	udg_peer_id peer;
	struct ah *next; /* once its peer has let go of it */
	uint32_t refs;
	uint32_t last_send; /* then, too: the low bits of the head that the tail must reach */
};

/* BLOCKING. The path takes over the caller's reference to `domain`, unless this fails. */
int ah_create(struct domain *domain, const struct route *route, udg_peer_id peer, struct ah **path);

void ah_put(struct ah *path);

static inline struct ah *ah_of(const struct tx_desc *desc)
{
	return container_of(desc->path, struct ah, device);
}

#endif
