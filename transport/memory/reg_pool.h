/*
 * Registrations of application memory, for zero-copy sends.
 *
 * Only regions that the application has declared are ever registered, so memory that it frees
 * can never be confused with what is mapped there next. A region is registered in chunks, which
 * are evicted, least recently used first, to keep within the pool's bounds. A miss is answered
 * with "copy it" while a helper thread registers the chunk.
 */
#ifndef UDGRAM_MEMORY_REG_POOL_H
#define UDGRAM_MEMORY_REG_POOL_H

#include "transport/memory/domain.h"
#include "transport/memory/reg_config.h"

struct reg_pool;
struct reg_region;
struct reg_chunk;

int reg_pool_create(const struct reg_pool_config *config, struct domain *domain,
		    struct reg_pool **pool);

/*
 * Deregisters what is lent to the hardware, so that the application may free its memory whatever
 * state the queues are in. Returns false if that was not done by the deadline, which is on the
 * worker's clock. Pins and loans need not be given back first.
 */
bool reg_pool_destroy(struct reg_pool *pool, uint64_t deadline_ns);

/* Moves to a reopened device. Chunks that are still pinned stay on the old one until unpinned. */
void reg_pool_set_domain(struct reg_pool *pool, struct domain *domain);

/* The bounds in force. */
void reg_pool_limits(const struct reg_pool *pool, uint32_t *max_count, uint64_t *max_bytes);

int reg_pool_add(struct reg_pool *pool, const void *address, size_t length,
		 struct udg_error *error);
int reg_pool_remove(struct reg_pool *pool, const void *address, struct udg_error *error);

/* As reg_pool_add(), but each chunk is registered only once a send has missed it. */
int reg_pool_add_lazily(struct reg_pool *pool, const void *address, size_t length,
			struct udg_error *error);

/* The region that holds all these bytes, or NULL. */
struct reg_region *reg_pool_find(struct reg_pool *pool, const void *data, size_t length);

/* For one message: the region that holds all these bytes, or NULL. It cannot be removed ... */
struct reg_region *reg_pool_borrow(struct reg_pool *pool, const void *data, size_t length);
/* ... until this. */
void reg_pool_return(struct reg_region *region);

/*
 * For one packet, of at most DEVICE_MTU_MAX bytes of a borrowed region: the registration that
 * covers them, with its key, or NULL to copy them. It cannot be evicted until it is unpinned.
 */
struct reg_chunk *reg_pool_pin(struct reg_region *region, const void *data, uint32_t *key);
void reg_pool_unpin(struct reg_chunk *chunk);

#endif
