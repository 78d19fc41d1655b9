/*
 * The half of the registration pool that decides which chunks are registered: the bounds,
 * eviction, and the one batch that is out at a time. reg_pool.c keeps the regions.
 */
#ifndef UDGRAM_MEMORY_REG_CACHE_H
#define UDGRAM_MEMORY_REG_CACHE_H

#include "transport/memory/reg_region.h"

struct reg_amount {
	uint32_t count;
	uint64_t bytes;
};

struct reg_cache {
	struct list ready;   /* least recently used first */
	struct list wanted;  /* for the next batch to register ... */
	struct list retired; /* ... and to release */
	struct list detached;
	struct list spare;
	struct list loading; /* of regions; if there is one, a batch is out */
	uint32_t wanted_count;
	struct reg_amount limit;
	struct reg_amount kept;	     /* ready, detached or being registered */
	struct reg_amount on_device; /* those, and the ones still to be released */
	/* What the last shortage taught. It is forgotten after so many misses. */
	uint64_t ceiling_bytes;
	uint32_t misses_until_retry;
	bool paused; /* evicting did not help either */
	bool warned;
	uint64_t lockable_bytes;
	struct reg_pool_config config;
	struct domain *domain; /* NULL once closed */
	struct worker *worker;
	struct reg_batch batch;
	bool batch_is_out;
};

struct reg_cache *reg_cache_create(const struct reg_pool_config *config, struct domain *domain);

/*
 * As reg_pool_destroy(), once every region has been forgotten. The cache frees itself when its
 * last batch is back.
 */
bool reg_cache_close(struct reg_cache *cache, uint64_t deadline_ns);

/* Call reg_cache_forget() for every region next. */
void reg_cache_set_domain(struct reg_cache *cache, struct domain *domain);

/* Registers as much of a new region as fits, and reports progress. */
void reg_cache_load(struct reg_region *region);

/* Asks for a chunk that a send would have liked. */
void reg_cache_miss(struct reg_region *region, size_t index);

/* Takes all its chunks from a region. Call reg_cache_submit() afterwards. */
void reg_cache_forget(struct reg_region *region);

/* Gives the helper thread what waits for it, unless it has a batch already. */
void reg_cache_submit(struct reg_cache *cache);

/* For a detached chunk that has lost its last pin. */
void reg_cache_release(struct reg_chunk *chunk);

#endif
