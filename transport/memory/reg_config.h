/* What a registration pool is told when it is made. Each of its parts reads this. */
#ifndef UDGRAM_MEMORY_REG_CONFIG_H
#define UDGRAM_MEMORY_REG_CONFIG_H

#include "transport/support/log.h"

struct reg_pool_config {
	uint32_t max_count; /* policy; the pool takes the smaller of it and the device's limit */
	uint64_t max_bytes;
	struct log *log;
	struct udg_stats *stats; /* it keeps the five registration counters */
	/* From worker_collect() or reg_pool_add(). It must not call the pool. */
	void (*on_progress)(void *context, const void *address, uint64_t done, uint64_t total);
	void *context;
};

#endif
