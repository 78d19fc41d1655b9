#include "transport/message/rx_channel.h"

/* When memory is short, an unreliable message that has stood still for this long is not coming. */
#define IMPATIENCE_NS (100 * NS_PER_MS)

static uint64_t patience_ns(const struct rx_memory *pool)
{
	return pool->peers->config.peer_timeout_ms * NS_PER_MS;
}

void rx_channel_drop_partial(struct rx_memory *pool, struct partial **place)
{
	if (!*place)
		return;
	pool->peers->context->stats.rx_incomplete++;
	buffer_put(&(*place)->block.buffer);
	*place = NULL;
}

void rx_channel_drop_reliable(struct rx_memory *pool, struct rx_channel *channel)
{
	rx_channel_drop_partial(pool, &channel->reliable);
	for (uint32_t slot = 0; channel->early_count; slot++) {
		if (channel->early[slot]) {
			buffer_put(&channel->early[slot]->block.buffer);
			channel->early[slot] = NULL;
			channel->early_count--;
		}
	}
}

static void drop_unreliable(struct rx_memory *pool, struct rx_channel *channel, uint64_t age_ns)
{
	for (uint32_t i = 0; i < RX_CHANNEL_MAX_UNRELIABLE; i++)
		if (channel->unreliable[i] &&
		    pool->peers->context->now_ns - channel->unreliable[i]->touched_ns >= age_ns)
			rx_channel_drop_partial(pool, &channel->unreliable[i]);
}

static bool has_unreliable(const struct rx_channel *channel)
{
	for (uint32_t i = 0; i < RX_CHANNEL_MAX_UNRELIABLE; i++)
		if (channel->unreliable[i])
			return true;
	return false;
}

void rx_channel_review(struct rx_memory *pool, struct peer *peer)
{
	struct rx_channel *channel = peer->streams.in;

	if (!channel || channel->early_count)
		return;
	if (channel->early)
		heap_free(pool->packets, channel->early);
	channel->early = NULL;
	if (channel->reliable || has_unreliable(channel))
		return;
	list_remove(&channel->node);
	heap_free(pool->packets, channel);
	peer->streams.in = NULL;
}

void rx_channel_drop_all(struct rx_memory *pool, struct peer *peer)
{
	if (!peer->streams.in)
		return;
	drop_unreliable(pool, peer->streams.in, 0);
	rx_channel_drop_reliable(pool, peer->streams.in);
	rx_channel_review(pool, peer);
}

/*
 * Reliable data is kept for as long as nobody needs the room: its sender may be sitting out a long
 * recovery. It has been acknowledged, so dropping it ends the session, and the sender is told.
 */
static void reclaim_from(struct rx_memory *pool, struct rx_channel *channel)
{
	const uint64_t quiet_ns = pool->peers->context->now_ns - channel->touched_ns;

	drop_unreliable(pool, channel, MIN(IMPATIENCE_NS, patience_ns(pool)));
	if (quiet_ns >= patience_ns(pool) && (channel->reliable || channel->early_count)) {
		pool->peers->context->stats.rx_incomplete += !channel->reliable;
		rx_channel_drop_reliable(pool, channel);
		peer_renew_session(pool->peers, channel->peer);
	}
	rx_channel_review(pool, channel->peer);
}

void *rx_channel_alloc(struct rx_memory *pool, const struct rx_channel *channel, struct heap *heap,
		       size_t bytes)
{
	const uint64_t now_ns = pool->peers->context->now_ns;
	void *memory = heap_alloc(heap, bytes);

	/* One pass is all that can help for a while, however many packets find no room. */
	if (memory || now_ns < pool->reclaim_ns)
		return memory;
	list_for_each_safe(node, &pool->channels) {
		struct rx_channel *other = container_of(node, struct rx_channel, node);

		if (other == channel)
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

bool rx_memory_can_spare(const struct rx_memory *pool, const struct udg_buffer *buffer)
{
	/* Twice the size, since what is free may lie on both sides of what is held. */
	const size_t needed = 2 * (size_t)pool->peers->config.max_message_size;

	if (buffer->recycle != recycle ||
	    ((const struct block *)(const void *)buffer)->heap != pool->messages)
		return true;
	return heap_used(pool->messages) + needed <= heap_capacity(pool->messages);
}

void *rx_channel_alloc_block(struct rx_memory *pool, const struct rx_channel *channel,
			     struct heap *heap, size_t bytes)
{
	struct block *block = rx_channel_alloc(pool, channel, heap, bytes);

	if (block)
		*block =
			(struct block){ .buffer = { .refs = 1, .recycle = recycle }, .heap = heap };
	return block;
}

struct rx_channel *rx_channel_get(struct rx_memory *pool, struct peer *peer)
{
	const uint64_t now_ns = pool->peers->context->now_ns;
	struct rx_channel *channel = peer->streams.in;

	if (channel) {
		list_remove(&channel->node);
	} else {
		channel = rx_channel_alloc(pool, NULL, pool->packets, sizeof(*channel));
		if (!channel)
			return NULL;
		*channel = (struct rx_channel){ .peer = peer };
		peer->streams.in = channel;
	}
	list_append(&pool->channels, &channel->node);
	channel->touched_ns = now_ns;
	pool->sweep_ns = MIN(pool->sweep_ns, now_ns + patience_ns(pool));
	return channel;
}

void rx_memory_sweep(struct rx_memory *pool)
{
	pool->sweep_ns = TIME_NEVER;
	list_for_each_safe(node, &pool->channels) {
		struct rx_channel *channel = container_of(node, struct rx_channel, node);

		drop_unreliable(pool, channel, patience_ns(pool));
		if (has_unreliable(channel))
			pool->sweep_ns = pool->peers->context->now_ns + patience_ns(pool) / 4;
		rx_channel_review(pool, channel->peer);
	}
}
