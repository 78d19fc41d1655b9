#include "transport/message/inflow.h"

/* When memory is short, an unreliable message that has stood still for this long is not coming. */
#define IMPATIENCE_NS (100 * NS_PER_MS)

static uint64_t patience_ns(const struct inflow_pool *pool)
{
	return pool->peers->config.peer_timeout_ms * NS_PER_MS;
}

void inflow_drop_partial(struct inflow_pool *pool, struct partial **place)
{
	if (!*place)
		return;
	pool->peers->context->stats.rx_incomplete++;
	buffer_put(&(*place)->block.buffer);
	*place = NULL;
}

void inflow_drop_reliable(struct inflow_pool *pool, struct inflow *inflow)
{
	inflow_drop_partial(pool, &inflow->reliable);
	for (uint32_t slot = 0; inflow->early_count; slot++) {
		if (inflow->early[slot]) {
			buffer_put(&inflow->early[slot]->block.buffer);
			inflow->early[slot] = NULL;
			inflow->early_count--;
		}
	}
}

static void drop_unreliable(struct inflow_pool *pool, struct inflow *inflow, uint64_t age_ns)
{
	for (uint32_t i = 0; i < INFLOW_MAX_UNRELIABLE; i++)
		if (inflow->unreliable[i] &&
		    pool->peers->context->now_ns - inflow->unreliable[i]->touched_ns >= age_ns)
			inflow_drop_partial(pool, &inflow->unreliable[i]);
}

static bool has_unreliable(const struct inflow *inflow)
{
	for (uint32_t i = 0; i < INFLOW_MAX_UNRELIABLE; i++)
		if (inflow->unreliable[i])
			return true;
	return false;
}

void inflow_review(struct inflow_pool *pool, struct peer *peer)
{
	struct inflow *inflow = peer->streams.in;

	if (!inflow || inflow->early_count)
		return;
	if (inflow->early)
		heap_free(pool->packets, inflow->early);
	inflow->early = NULL;
	if (inflow->reliable || has_unreliable(inflow))
		return;
	list_remove(&inflow->link);
	heap_free(pool->packets, inflow);
	peer->streams.in = NULL;
}

void inflow_drop_all(struct inflow_pool *pool, struct peer *peer)
{
	if (!peer->streams.in)
		return;
	drop_unreliable(pool, peer->streams.in, 0);
	inflow_drop_reliable(pool, peer->streams.in);
	inflow_review(pool, peer);
}

/*
 * Reliable data is kept for as long as nobody needs the room: its sender may be sitting out a long
 * recovery. It has been acknowledged, so dropping it ends the session, and the sender is told.
 */
static void reclaim_from(struct inflow_pool *pool, struct inflow *inflow)
{
	const uint64_t quiet_ns = pool->peers->context->now_ns - inflow->touched_ns;

	drop_unreliable(pool, inflow, MIN(IMPATIENCE_NS, patience_ns(pool)));
	if (quiet_ns >= patience_ns(pool) && (inflow->reliable || inflow->early_count)) {
		inflow_drop_reliable(pool, inflow);
		peer_renew_session(pool->peers, inflow->peer);
	}
	inflow_review(pool, inflow->peer);
}

void *inflow_alloc(struct inflow_pool *pool, const struct inflow *inflow, struct heap *heap,
		   size_t bytes)
{
	const uint64_t now_ns = pool->peers->context->now_ns;
	void *memory = heap_alloc(heap, bytes);

	/* One pass is all that can help for a while, however many packets find no room. */
	if (memory || now_ns < pool->reclaim_ns)
		return memory;
	list_for_each_safe(node, &pool->inflows) {
		struct inflow *other = container_of(node, struct inflow, link);

		if (other == inflow)
			continue;
		reclaim_from(pool, other);
		memory = heap_alloc(heap, bytes);
		if (memory)
			return memory;
	}
	pool->reclaim_ns = now_ns + IMPATIENCE_NS / 16;
	return NULL;
}

static void recycle(struct udg_buffer *buffer)
{
	struct block *block = container_of(buffer, struct block, buffer);

	heap_free(block->heap, block);
}

bool inflow_pool_can_spare(const struct inflow_pool *pool, const struct udg_buffer *buffer)
{
	/* Twice the size, since what is free may lie on both sides of what is held. */
	const size_t needed = 2 * (size_t)pool->peers->config.max_message_size;

	if (buffer->recycle != recycle ||
	    ((const struct block *)(const void *)buffer)->heap != pool->messages)
		return true;
	return heap_used(pool->messages) + needed <= heap_capacity(pool->messages);
}

void *inflow_alloc_block(struct inflow_pool *pool, const struct inflow *inflow, struct heap *heap,
			 size_t bytes)
{
	struct block *block = inflow_alloc(pool, inflow, heap, bytes);

	if (block)
		*block =
			(struct block){ .buffer = { .refs = 1, .recycle = recycle }, .heap = heap };
	return block;
}

struct inflow *inflow_get(struct inflow_pool *pool, struct peer *peer)
{
	const uint64_t now_ns = pool->peers->context->now_ns;
	struct inflow *inflow = peer->streams.in;

	if (inflow) {
		list_remove(&inflow->link);
	} else {
		inflow = inflow_alloc(pool, NULL, pool->packets, sizeof(*inflow));
		if (!inflow)
			return NULL;
		*inflow = (struct inflow){ .peer = peer };
		peer->streams.in = inflow;
	}
	list_append(&pool->inflows, &inflow->link);
	inflow->touched_ns = now_ns;
	pool->sweep_ns = MIN(pool->sweep_ns, now_ns + patience_ns(pool));
	return inflow;
}

void inflow_pool_sweep(struct inflow_pool *pool)
{
	pool->sweep_ns = TIME_NEVER;
	list_for_each_safe(node, &pool->inflows) {
		struct inflow *inflow = container_of(node, struct inflow, link);

		drop_unreliable(pool, inflow, patience_ns(pool));
		if (has_unreliable(inflow))
			pool->sweep_ns = pool->peers->context->now_ns + patience_ns(pool) / 4;
		inflow_review(pool, inflow->peer);
	}
}
