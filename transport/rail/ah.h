/*
 * An address handle. It is made and destroyed on helper threads, and it is counted, because sends
 * that are still with the hardware refer to it.
 */
#ifndef UDGRAM_RAIL_AH_H
#define UDGRAM_RAIL_AH_H

#include "transport/memory/domain.h"
#include "transport/rail/notice.h"

struct ah {
	struct device_path device;
	struct domain *domain;
	uint64_t tag; /* its user's name for it, which comes back in notices */
	/* These two have a meaning once its user has let go of it. */
	struct ah *next;
	uint32_t last_send; /* the low bits of the position that the tail must reach */
	uint32_t refs;
};

/* Makes address handles for one rail. */
struct ah_factory {
	struct rail_listener *listener;
	uint32_t jobs;
	uint32_t max_jobs; /* a user that goes away leaves its job behind, so they need a bound */
};

/* Returns -ENOMEM, or zero if a RAIL_AH_CREATED notice will follow. */
int ah_create(struct ah_factory *factory, struct domain *domain, const struct route *route,
	      uint64_t tag, uint32_t serial);

void ah_put(struct ah *ah);

static inline struct ah *ah_of(const struct tx_desc *desc)
{
	return container_of(desc->path, struct ah, device);
}

#endif
