/* Memory that the application has declared, and how it divides into chunks. */
#ifndef UDGRAM_MEMORY_REG_REGION_H
#define UDGRAM_MEMORY_REG_REGION_H

#include "transport/memory/reg_chunk.h"
#include "transport/memory/reg_config.h"

struct reg_region {
	const uint8_t *base;
	size_t length;
	struct reg_cache *cache;
	uint32_t chunk_shift;
	uint32_t loans;
	bool refused; /* the device cannot register this kind of memory */
	/* While it is first registered: chunks before `loaded` are done, up to `load_end`. */
	struct list loading;
	size_t loaded;
	size_t load_end;
	struct list node; /* on the pool's list */
	size_t chunk_count;
	struct reg_chunk *chunks[]; /* NULL where there is none */
};

/* One with no chunks yet, each to be at most `chunk_limit` bytes; or NULL. free() releases it. */
struct reg_region *reg_region_create(const void *base, size_t length, uint64_t chunk_limit);

size_t reg_region_chunk_length(const struct reg_region *region, size_t index);

/* Tells the application if a loading region has come further, and ends the load if it is done. */
void reg_region_report_progress(struct reg_region *region, const struct reg_pool_config *config);

#endif
