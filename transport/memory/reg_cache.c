#include "transport/memory/reg_cache.h"

#include <stdlib.h>

#include "transport/memory/limits.h"
#include "transport/support/error.h"

#define BATCH_CHUNKS 16u
#define MISS_CHUNKS (BATCH_CHUNKS / 2) /* so that misses cannot starve a loading region */
#define SMALL_REGION_WAIT_MS 20u       /* for one chunk, so that the first send need not copy */
#define MISSES_BEFORE_RETRY (1u << 18)
#define REBUILD_RESERVE (256 * KIB) /* of locked memory, left for a new QP and CQs */

static void amount_add(struct reg_amount *amount, size_t bytes)
{
	amount->count++;
	amount->bytes += bytes;
}

static void amount_remove(struct reg_amount *amount, size_t bytes)
{
	amount->count--;
	amount->bytes -= bytes;
}

static bool has_room(const struct reg_cache *cache, struct reg_amount used, size_t bytes)
{
	return used.count < cache->limit.count &&
	       used.bytes + bytes <= MIN(cache->limit.bytes, cache->ceiling_bytes);
}

static void forget_shortage(struct reg_cache *cache)
{
	cache->ceiling_bytes = UINT64_MAX;
	cache->misses_until_retry = 0;
	cache->paused = false;
}

/* ---- The life of a chunk ---------------------------------------------------------------- */

static struct reg_chunk *want(struct reg_region *region, size_t index)
{
	struct reg_cache *cache = region->cache;
	struct list *spare = list_pop(&cache->spare);
	struct reg_chunk *chunk = spare ? reg_chunk_of(spare) : malloc(sizeof(*chunk));

	if (!chunk)
		return NULL;
	*chunk = (struct reg_chunk){ .state = CHUNK_WANTED,
				     .cache = cache,
				     .region = region,
				     .index = index,
				     .domain = domain_get(cache->domain),
				     .address = region->base + (index << region->chunk_shift),
				     .length = reg_region_chunk_length(region, index) };
	list_append(&cache->wanted, &chunk->node);
	cache->wanted_count++;
	region->chunks[index] = chunk;
	return chunk;
}

static void move_to(struct list *list, struct reg_chunk *chunk, enum chunk_state state)
{
	chunk->cache->wanted_count -= chunk->state == CHUNK_WANTED;
	chunk->cache->wanted_count += state == CHUNK_WANTED;
	chunk->state = state;
	list_remove(&chunk->node);
	list_append(list, &chunk->node);
}

static void take_from_region(struct reg_chunk *chunk)
{
	if (chunk->region)
		chunk->region->chunks[chunk->index] = NULL;
	chunk->region = NULL;
}

/* For a chunk that is not on the device. */
static void recycle(struct reg_chunk *chunk)
{
	take_from_region(chunk);
	move_to(&chunk->cache->spare, chunk, CHUNK_DETACHED);
	domain_put(chunk->domain);
}

/* For a chunk that is kept. It stays on the device until a batch has released it. */
static void retire(struct reg_chunk *chunk)
{
	take_from_region(chunk);
	amount_remove(&chunk->cache->kept, chunk->length);
	move_to(&chunk->cache->retired, chunk, CHUNK_DETACHED);
}

static void make_ready(struct reg_chunk *chunk)
{
	chunk->cache->config.stats->registrations++;
	chunk->cache->config.stats->registered_bytes += chunk->length;
	move_to(&chunk->cache->ready, chunk, CHUNK_READY);
}

/* Retires a chunk that has been ready. */
static void withdraw(struct reg_chunk *chunk)
{
	chunk->cache->config.stats->registrations--;
	chunk->cache->config.stats->registered_bytes -= chunk->length;
	retire(chunk);
}

static void reserve(struct reg_chunk *chunk)
{
	amount_add(&chunk->cache->kept, chunk->length);
	amount_add(&chunk->cache->on_device, chunk->length);
}

static void unreserve(struct reg_chunk *chunk)
{
	amount_remove(&chunk->cache->kept, chunk->length);
	amount_remove(&chunk->cache->on_device, chunk->length);
}

static bool is_being_loaded(const struct reg_chunk *chunk)
{
	const struct reg_region *region = chunk->region;

	return region && list_is_linked(&region->loading) && chunk->index < region->load_end;
}

/* Sends will copy these bytes, and a loading region stops short of them. */
static void give_up(struct reg_chunk *chunk)
{
	if (is_being_loaded(chunk))
		chunk->region->load_end = MAX(chunk->index, chunk->region->loaded);
	recycle(chunk);
}

/* A loading region's chunks are spared, or one that is too big would chase its own tail. */
static bool evict_one(struct reg_cache *cache)
{
	list_for_each(node, &cache->ready) {
		struct reg_chunk *chunk = reg_chunk_of(node);

		if (chunk->pins == 0 && !is_being_loaded(chunk)) {
			cache->config.stats->registration_evictions++;
			withdraw(chunk);
			return true;
		}
	}
	return false;
}

static bool make_room(struct reg_cache *cache, size_t bytes)
{
	if (cache->paused || !has_room(cache, (struct reg_amount){ 0 }, bytes))
		return false;
	while (!has_room(cache, cache->kept, bytes))
		if (!evict_one(cache))
			return false;
	return true;
}

/* ---- When the device says no ------------------------------------------------------------ */

static void warn_of_limit(struct reg_cache *cache, enum udg_limit limit)
{
	cache->warned = true;
	log_warn(cache->config.log, LOG_MEMORY,
		 "zero-copy sends will copy what cannot be registered on %s: %s",
		 cache->domain->device->identity.name, limit_text(limit).text);
}

/* Wants the chunk once more, with a ceiling that makes the next batch evict for it. */
static void handle_shortage(struct reg_chunk *chunk)
{
	struct reg_cache *cache = chunk->cache;

	if (!cache->warned)
		warn_of_limit(cache, limit_diagnose(cache->domain->device, chunk->length));
	cache->misses_until_retry = MISSES_BEFORE_RETRY;
	if (chunk->retried) {
		cache->paused = true;
		give_up(chunk);
		return;
	}
	cache->ceiling_bytes = MIN(cache->ceiling_bytes, cache->kept.bytes + chunk->length - 1);
	chunk->retried = true;
	move_to(&cache->wanted, chunk, CHUNK_WANTED);
}

static void handle_refusal(struct reg_chunk *chunk)
{
	if (!chunk->region->refused)
		log_warn(chunk->cache->config.log, LOG_MEMORY,
			 "cannot register the region at %p on %s: %s. Sends from it will be copied",
			 (const void *)chunk->region->base, chunk->domain->device->identity.name,
			 error_text(chunk->error));
	chunk->region->refused = true;
	give_up(chunk);
}

static void count_attempt(const struct reg_chunk *chunk)
{
	struct udg_stats *stats = chunk->cache->config.stats;

	stats->registration_calls += chunk->registered || chunk->error;
	stats->registration_failures += chunk->error && chunk->region;
}

/* ---- Loading a new region --------------------------------------------------------------- */

static void want_next_to_load(struct reg_cache *cache)
{
	list_for_each_safe(node, &cache->loading) {
		struct reg_region *region = container_of(node, struct reg_region, loading);

		reg_region_report_progress(region, &cache->config);
		for (size_t i = region->loaded; i < region->load_end; i++) {
			if (cache->wanted_count >= BATCH_CHUNKS)
				return;
			if (!region->chunks[i] && !want(region, i))
				region->load_end = i;
		}
	}
}

/* ---- Batches ---------------------------------------------------------------------------- */

static void admit_wanted(struct reg_cache *cache)
{
	while (!list_is_empty(&cache->wanted)) {
		struct reg_chunk *chunk = reg_chunk_of(cache->wanted.next);

		// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): give_up() unlinks the chunk.
		if (chunk->region->refused || !make_room(cache, chunk->length)) {
			give_up(chunk);
			continue;
		}
		reserve(chunk);
		chunk->error = 0;
		move_to(&cache->batch.arriving, chunk, CHUNK_REGISTERING);
	}
}

void reg_cache_submit(struct reg_cache *cache)
{
	if (cache->batch_is_out)
		return;
	admit_wanted(cache);
	if (list_is_empty(&cache->batch.arriving) && list_is_empty(&cache->retired))
		return;
	list_splice(&cache->batch.leaving, &cache->retired);
	cache->batch_is_out = true;
	worker_submit(cache->worker, &cache->batch.job);
}

/* Each pass ends a region or gives the batch a chunk. */
static void continue_loading(struct reg_cache *cache)
{
	do {
		want_next_to_load(cache);
		reg_cache_submit(cache);
	} while (!cache->batch_is_out && !list_is_empty(&cache->loading));
}

/* Failures leave the accounts first, so that a shortage learns what really fits. */
static void collect_arrivals(struct reg_cache *cache)
{
	struct list *arriving = &cache->batch.arriving;

	list_for_each(node, arriving)
		if (!reg_chunk_of(node)->registered)
			unreserve(reg_chunk_of(node));
	list_for_each_safe(node, arriving) {
		struct reg_chunk *chunk = reg_chunk_of(node);

		if (cache->domain)
			count_attempt(chunk);
		if (!chunk->region && chunk->registered)
			retire(chunk);
		else if (!chunk->region)
			recycle(chunk);
		else if (chunk->registered)
			make_ready(chunk);
		else if (limit_is_shortage(chunk->error))
			handle_shortage(chunk);
		else
			handle_refusal(chunk);
	}
}

static void finish_closing(struct reg_cache *cache)
{
	if (!list_is_empty(&cache->retired)) {
		reg_cache_submit(cache);
		return;
	}
	list_for_each_safe(node, &cache->spare)
		free(reg_chunk_of(node));
	free(cache);
}

static void batch_done(struct job *job, bool abandoned)
{
	struct reg_cache *cache = container_of(job, struct reg_cache, batch.job);

	/* It may never have run. Its registrations were cancelled when the cache was closed. */
	if (abandoned)
		reg_batch_run(job);
	cache->batch_is_out = false;
	list_for_each_safe(node, &cache->batch.leaving) {
		amount_remove(&cache->on_device, reg_chunk_of(node)->length);
		recycle(reg_chunk_of(node));
	}
	collect_arrivals(cache);
	if (cache->domain)
		continue_loading(cache);
	else
		finish_closing(cache);
}

/* ---- The interface ---------------------------------------------------------------------- */

static void use_domain(struct reg_cache *cache, struct domain *domain)
{
	const struct device_caps *caps = &domain->device->caps;
	uint64_t device_bytes;

	cache->domain = domain_get(domain);
	/* The arena is one of the device's regions. */
	cache->limit.count = MIN(cache->config.max_count, MAX(caps->max_regions, 1) - 1);
	if (__builtin_mul_overflow(caps->max_region_bytes, cache->limit.count, &device_bytes))
		device_bytes = UINT64_MAX;
	cache->limit.bytes = MIN(MIN(cache->config.max_bytes, device_bytes), cache->lockable_bytes);
	forget_shortage(cache);
}

struct reg_cache *reg_cache_create(const struct reg_pool_config *config, struct domain *domain)
{
	const uint64_t lockable = limit_lockable_bytes(domain->device);
	struct reg_cache *cache = malloc(sizeof(*cache));

	if (!cache)
		return NULL;
	*cache = (struct reg_cache){
		.lockable_bytes = lockable - MIN(lockable, REBUILD_RESERVE),
		.config = *config,
		.worker = domain->worker,
		.batch.job = { .lane = JOB_LANE_DEVICE,
			       .group = domain->job_group,
			       .run = reg_batch_run,
			       .done = batch_done },
	};
	list_init(&cache->ready);
	list_init(&cache->wanted);
	list_init(&cache->retired);
	list_init(&cache->detached);
	list_init(&cache->spare);
	list_init(&cache->loading);
	list_init(&cache->batch.leaving);
	list_init(&cache->batch.arriving);
	use_domain(cache, domain);
	return cache;
}

/* Chunks that are still pinned are those that the hardware may read, so only they are awaited. */
bool reg_cache_close(struct reg_cache *cache, uint64_t deadline_ns)
{
	bool is_revoked = list_is_empty(&cache->detached);

	list_for_each_safe(node, &cache->detached)
		withdraw(reg_chunk_of(node));
	while (!is_revoked) {
		const bool is_last_batch = !cache->batch_is_out || list_is_empty(&cache->retired);

		reg_cache_submit(cache);
		if (!worker_await(cache->worker, &cache->batch.job, deadline_ns))
			break;
		is_revoked = is_last_batch;
	}
	domain_put(cache->domain);
	cache->domain = NULL;
	if (!cache->batch_is_out)
		finish_closing(cache);
	return is_revoked;
}

void reg_cache_set_domain(struct reg_cache *cache, struct domain *domain)
{
	struct domain *old = cache->domain;

	use_domain(cache, domain);
	domain_put(old);
}

static size_t chunks_that_fit(const struct reg_region *region)
{
	struct reg_amount amount = { 0 };

	while (amount.count < region->chunk_count &&
	       has_room(region->cache, amount, reg_region_chunk_length(region, amount.count)))
		amount_add(&amount, reg_region_chunk_length(region, amount.count));
	return amount.count;
}

void reg_cache_load(struct reg_region *region)
{
	const uint64_t deadline_ns = worker_deadline_ns(SMALL_REGION_WAIT_MS);
	struct reg_cache *cache = region->cache;

	region->load_end = chunks_that_fit(region);
	if (region->load_end < region->chunk_count && !cache->warned &&
	    cache->limit.bytes == cache->lockable_bytes && region->length > cache->limit.bytes)
		warn_of_limit(cache, UDG_LIMIT_MEMLOCK);
	list_append(&cache->loading, &region->loading);
	continue_loading(cache);
	while (region->chunk_count == 1 && list_is_linked(&region->loading) &&
	       worker_await(cache->worker, &cache->batch.job, deadline_ns))
		continue;
}

void reg_cache_miss(struct reg_region *region, size_t index)
{
	struct reg_cache *cache = region->cache;

	if (cache->misses_until_retry && --cache->misses_until_retry == 0)
		forget_shortage(cache);
	if (region->refused || cache->paused || cache->wanted_count >= MISS_CHUNKS ||
	    !has_room(cache, (struct reg_amount){ 0 }, reg_region_chunk_length(region, index)))
		return;
	if (want(region, index))
		reg_cache_submit(cache);
}

void reg_cache_forget(struct reg_region *region)
{
	struct reg_cache *cache = region->cache;

	for (size_t i = 0; i < region->chunk_count; i++) {
		struct reg_chunk *chunk = region->chunks[i];

		if (!chunk)
			continue;
		take_from_region(chunk);
		if (chunk->state == CHUNK_WANTED)
			recycle(chunk);
		else if (chunk->state == CHUNK_REGISTERING)
			atomic_store(&chunk->cancelled, true);
		else if (chunk->pins)
			move_to(&cache->detached, chunk, CHUNK_DETACHED);
		else
			withdraw(chunk);
	}
	region->refused = false;
}

void reg_cache_release(struct reg_chunk *chunk)
{
	withdraw(chunk);
	reg_cache_submit(chunk->cache);
}
