#include "transport/device/rx_pool.h"

#include <errno.h>
#include <stdlib.h>

static void recycle(struct udg_buffer *buffer)
{
	struct rx_slot *slot = container_of(buffer, struct rx_slot, buffer);

	slot->next_free = slot->pool->free;
	slot->pool->free = slot;
}

int rx_pool_init(struct rx_pool *pool, uint8_t *memory, uint32_t slot_count, uint32_t slot_size)
{
	*pool = (struct rx_pool){ .slot_size = slot_size };
	pool->slots = calloc(slot_count, sizeof(*pool->slots));
	if (!pool->slots)
		return -ENOMEM;
	pool->slot_count = slot_count;
	for (uint32_t i = slot_count; i-- > 0;) {
		struct rx_slot *slot = &pool->slots[i];

		slot->buffer.recycle = recycle;
		slot->data = memory + (size_t)i * slot_size;
		slot->pool = pool;
		recycle(&slot->buffer);
	}
	return 0;
}

void rx_pool_fini(struct rx_pool *pool)
{
	free(pool->slots);
	*pool = (struct rx_pool){ 0 };
}

struct rx_pool *rx_pool_of(const struct udg_buffer *buffer)
{
	return buffer->recycle == recycle ? container_of(buffer, struct rx_slot, buffer)->pool
					  : NULL;
}
