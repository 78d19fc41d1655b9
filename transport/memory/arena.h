/*
 * An endpoint's one registered mapping: banks of send memory, then receive slots.
 *
 * One bank serves the live queue. The others stand in after a rebuild, while a parked queue may
 * still read the bank that it had.
 */
#ifndef UDGRAM_MEMORY_ARENA_H
#define UDGRAM_MEMORY_ARENA_H

#include "transport/device/device.h"

#define ARENA_BANKS_MAX 3u
#define ARENA_BANKS_MIN 2u

/* What is not fixed shrinks no further than this. */
#define ARENA_TX_DEPTH_MIN 8u
#define ARENA_RX_DEPTH_MIN 4u
#define ARENA_HELD_MIN 1u

struct arena_request {
	uint32_t tx_depth;
	uint32_t rx_depth;
	uint32_t max_held;
	/* Set by the user, and so not ours to shrink. */
	bool tx_depth_fixed;
	bool rx_depth_fixed;
	bool max_held_fixed;
	uint32_t sharers; /* arenas that must fit the locked-memory limit, this one included */
};

struct arena {
	uint8_t *base;
	size_t length;
	struct device_region region;
	uint32_t tx_depth; /* what fitted */
	uint32_t rx_depth;
	uint32_t max_held;
	uint32_t bank_count;
	size_t bank_bytes; /* tx_depth + 1 full-size packets: one is lost where the ring wraps */
	struct rx_pool rx_pool;	  /* min(rx_depth, caps.max_rx_slots) + max_held slots */
	struct udg_error warning; /* why it is smaller than was asked for, or empty */
};

/* BLOCKING. Maps and registers the largest arena, up to the request, that the machine allows. */
int arena_create(struct arena *arena, struct device *device, const struct arena_request *request,
		 struct udg_error *error);

/* BLOCKING. The memory stays mapped, for slots that the application still holds. */
void arena_deregister(struct arena *arena, struct device *device);

void arena_destroy(struct arena *arena);

static inline uint8_t *arena_bank(const struct arena *arena, uint32_t bank)
{
	return arena->base + bank * arena->bank_bytes;
}

#endif
