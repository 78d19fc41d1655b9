/* Received buffers that the application keeps past their callback. */
#ifndef UDGRAM_ENDPOINT_HOLDS_H
#define UDGRAM_ENDPOINT_HOLDS_H

#include "transport/memory/domain.h"

struct holds {
	struct list buffers;
	uint32_t count; /* of buffers, however often each is held */
	uint32_t limit;
	struct list old_domains; /* devices that have gone, whose arenas still have a held slot */
};

void holds_init(struct holds *holds);

/* Takes every buffer back. */
void holds_fini(struct holds *holds);

/* The endpoint is letting go of `domain`. Keeps it for as long as one of its slots is held. */
void holds_keep_domain(struct holds *holds, struct domain *domain);

#endif
