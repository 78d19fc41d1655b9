/* One registration of the pool, and the job that makes and releases them on a helper thread. */
#ifndef UDGRAM_MEMORY_REG_CHUNK_H
#define UDGRAM_MEMORY_REG_CHUNK_H

#include <stdatomic.h>

#include "transport/memory/domain.h"

enum chunk_state {
	CHUNK_WANTED,	   /* waits for room and for a batch */
	CHUNK_REGISTERING, /* in the running batch */
	CHUNK_READY,
	CHUNK_DETACHED /* no region has it any more: it goes when its last pin does */
};

struct reg_chunk {
	enum chunk_state state;
	uint32_t pins;
	struct device_region handle;
	struct list node;
	struct reg_cache *cache;
	struct reg_region *region; /* NULL once it has been taken from its region */
	size_t index;		   /* in the region */
	bool retried;
	/* What a batch uses. */
	struct domain *domain;
	const void *address;
	size_t length;
	atomic_bool cancelled; /* a registration that has not begun is skipped */
	bool registered;
	int error;
};

/* Releases first, then registers, so that the device never holds more than the pool's bounds. */
struct reg_batch {
	struct job job;
	struct list leaving;
	struct list arriving;
};

/* BLOCKING. It does nothing where there is nothing to do. */
void reg_batch_run(struct job *job);

static inline struct reg_chunk *reg_chunk_of(struct list *node)
{
	return container_of(node, struct reg_chunk, node);
}

#endif
