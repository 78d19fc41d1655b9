#include "transport/memory/reg_pool.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>

#include "transport/memory/reg_cache.h"
#include "transport/support/error.h"
#include "transport/support/text.h"

#define REGION_BYTES_MAX (UINT64_C(1) << 44)

struct reg_pool {
	struct reg_region *recent; /* the last one borrowed: most sends come from the same */
	void *tree;		   /* of regions, by address, for tsearch() */
	struct list regions;
	struct reg_cache *cache;
};

/* Regions that overlap compare equal, so a search finds one that any byte of the key is in. */
static int compare_regions(const void *left, const void *right)
{
	const struct reg_region *a = left;
	const struct reg_region *b = right;

	if ((uintptr_t)a->base + a->length <= (uintptr_t)b->base)
		return -1;
	return (uintptr_t)b->base + b->length <= (uintptr_t)a->base;
}

static struct reg_region *find_overlap(const struct reg_pool *pool, const void *base, size_t length)
{
	const struct reg_region key = { .base = base, .length = length };
	struct reg_region **found = tfind(&key, &pool->tree, compare_regions);

	return found ? *found : NULL;
}

static bool holds(const struct reg_region *region, const void *data, size_t length)
{
	size_t offset;

	if (!region)
		return false;
	offset = (uintptr_t)data - (uintptr_t)region->base;
	return offset < region->length && length <= region->length - offset;
}

static void drop_region(struct reg_pool *pool, struct reg_region *region)
{
	reg_cache_forget(region);
	tdelete(region, &pool->tree, compare_regions);
	list_remove(&region->loading);
	list_remove(&region->node);
	pool->recent = NULL;
	free(region);
}

int reg_pool_create(const struct reg_pool_config *config, struct domain *domain,
		    struct reg_pool **pool)
{
	struct reg_pool *created = calloc(1, sizeof(*created));

	if (!created)
		return -ENOMEM;
	list_init(&created->regions);
	created->cache = reg_cache_create(config, domain);
	if (!created->cache) {
		free(created);
		return -ENOMEM;
	}
	*pool = created;
	return 0;
}

bool reg_pool_destroy(struct reg_pool *pool, uint64_t deadline_ns)
{
	bool is_revoked;

	list_for_each_safe(node, &pool->regions)
		drop_region(pool, container_of(node, struct reg_region, node));
	is_revoked = reg_cache_close(pool->cache, deadline_ns);
	free(pool);
	return is_revoked;
}

void reg_pool_set_domain(struct reg_pool *pool, struct domain *domain)
{
	reg_cache_set_domain(pool->cache, domain);
	list_for_each(node, &pool->regions)
		reg_cache_forget(container_of(node, struct reg_region, node));
	reg_cache_submit(pool->cache);
}

void reg_pool_limits(const struct reg_pool *pool, uint32_t *max_count, uint64_t *max_bytes)
{
	*max_count = pool->cache->limit.count;
	*max_bytes = pool->cache->limit.bytes;
}

int reg_pool_add_lazily(struct reg_pool *pool, const void *address, size_t length,
			struct udg_error *error)
{
	struct reg_region *region;

	if (!address || length == 0 || length > REGION_BYTES_MAX ||
	    length > UINTPTR_MAX - (uintptr_t)address)
		return error_set(error, -EINVAL,
				 "%zu bytes at %p are not a region: give mapped memory, of 1 byte "
				 "to %s",
				 length, address, size_text(REGION_BYTES_MAX).text);
	region = find_overlap(pool, address, length);
	if (region)
		return error_set(error, -EEXIST,
				 "the region at %p overlaps the %s added at %p: remove that first",
				 address, size_text(region->length).text,
				 (const void *)region->base);
	region = reg_region_create(
		address, length,
		MIN(pool->cache->limit.bytes, pool->cache->domain->device->caps.max_region_bytes));
	if (!region || !tsearch(region, &pool->tree, compare_regions)) {
		free(region);
		return error_set(error, -ENOMEM, "out of memory");
	}
	region->cache = pool->cache;
	list_append(&pool->regions, &region->node);
	return 0;
}

int reg_pool_add(struct reg_pool *pool, const void *address, size_t length, struct udg_error *error)
{
	const int result = reg_pool_add_lazily(pool, address, length, error);

	if (result == 0)
		reg_cache_load(find_overlap(pool, address, length));
	return result;
}

int reg_pool_remove(struct reg_pool *pool, const void *address, struct udg_error *error)
{
	struct reg_region *region = find_overlap(pool, address, 1);

	if (!region || region->base != address)
		return error_set(
			error, -ENOENT,
			"no region starts at %p: give the address that udg_memory_add() got",
			address);
	if (region->loans)
		return error_set(error, -EBUSY,
				 "the region at %p is lent to messages that have no outcome yet: "
				 "wait for on_sent, or flush",
				 address);
	drop_region(pool, region);
	reg_cache_submit(pool->cache);
	return 0;
}

struct reg_region *reg_pool_find(struct reg_pool *pool, const void *data, size_t length)
{
	struct reg_region *region = pool->recent;

	if (!holds(region, data, length)) {
		region = find_overlap(pool, data, 1);
		if (!holds(region, data, length))
			return NULL;
		pool->recent = region;
	}
	return region;
}

struct reg_region *reg_pool_borrow(struct reg_pool *pool, const void *data, size_t length)
{
	struct reg_region *region = reg_pool_find(pool, data, length);

	if (region)
		region->loans++;
	return region;
}

void reg_pool_return(struct reg_region *region)
{
	region->loans--;
}

struct reg_chunk *reg_pool_pin(struct reg_region *region, const void *data, uint32_t *key)
{
	const size_t index = (size_t)((const uint8_t *)data - region->base) >> region->chunk_shift;
	struct reg_chunk *chunk = region->chunks[index];
	struct list *ready = &region->cache->ready;

	if (unlikely(!chunk)) {
		reg_cache_miss(region, index);
		return NULL;
	}
	if (unlikely(chunk->state != CHUNK_READY))
		return NULL;
	if (chunk->node.next != ready) {
		list_remove(&chunk->node);
		list_append(ready, &chunk->node);
	}
	chunk->pins++;
	*key = chunk->handle.key;
	return chunk;
}

void reg_pool_unpin(struct reg_chunk *chunk)
{
	if (--chunk->pins == 0 && unlikely(chunk->state == CHUNK_DETACHED))
		reg_cache_release(chunk);
}
