/*
 * Stands between the library and what it asks the system for: memory, mappings, threads and
 * descriptors. It keeps accounts, and refuses on request. The linker's --wrap puts it there, so
 * it does not see what libc and rdma-core get for themselves.
 */
#ifndef UDGRAM_TESTS_MEMORY_SCARCITY_H
#define UDGRAM_TESTS_MEMORY_SCARCITY_H

#include <stdbool.h>
#include <stdint.h>

struct holdings {
	int64_t blocks;
	int64_t mapped_pages;
	int64_t descriptors;
};

struct holdings scarcity_holdings(void);

/* Grants the next `granted` requests, then refuses `refused` of them. */
void scarcity_begin(uint32_t granted, uint32_t refused);
bool scarcity_has_struck(void);

/* Returns whether it struck. */
bool scarcity_end(void);

#endif
