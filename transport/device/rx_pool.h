/* Fixed-size receive slots in registered memory. A slot comes back when its last user puts it. */
#ifndef UDGRAM_DEVICE_RX_POOL_H
#define UDGRAM_DEVICE_RX_POOL_H

#include "transport/support/buffer.h"

struct rx_slot {
	struct udg_buffer buffer;
	uint8_t *data;
	struct rx_pool *pool;
	struct rx_slot *next_free;
};

struct rx_pool {
	struct rx_slot *slots;
	struct rx_slot *free; /* last in, first out: the warmest slot is reused first */
	uint32_t slot_count;
	uint32_t slot_size;
};

int rx_pool_init(struct rx_pool *pool, uint8_t *memory, uint32_t slot_count, uint32_t slot_size);
void rx_pool_fini(struct rx_pool *pool);

/* A slot with one reference, or NULL. */
static inline struct rx_slot *rx_pool_take(struct rx_pool *pool)
{
	struct rx_slot *slot = pool->free;

	if (slot) {
		pool->free = slot->next_free;
		slot->buffer.refs = 1;
	}
	return slot;
}

/* buffer_put(), without its indirect call. */
static inline void rx_slot_put(struct rx_slot *slot)
{
	if (--slot->buffer.refs == 0) {
		slot->next_free = slot->pool->free;
		slot->pool->free = slot;
	}
}

/* The pool that a buffer is a slot of, or NULL if it is some other kind of buffer. */
struct rx_pool *rx_pool_of(const struct udg_buffer *buffer);

#endif
