#include "transport/memory/reg_region.h"

#include <stdlib.h>

#include "transport/support/text.h"

#define CHUNK_SHIFT_MAX 20u
#define CHUNK_SHIFT_MIN 12u

/* Chunks overlap by a packet, so the one that holds a packet's first byte holds all of it. */
static size_t chunk_span(uint32_t shift)
{
	return ((size_t)1 << shift) + DEVICE_MTU_MAX;
}

struct reg_region *reg_region_create(const void *base, size_t length, uint64_t chunk_limit)
{
	uint32_t shift = CHUNK_SHIFT_MAX;
	struct reg_region *region;
	size_t count;

	if (chunk_limit >= chunk_span(CHUNK_SHIFT_MIN))
		while (MIN(length, chunk_span(shift)) > chunk_limit)
			shift--;
	count = ((length - 1) >> shift) + 1;
	region = calloc(1, sizeof(*region) + count * sizeof(struct reg_chunk *));
	if (!region)
		return NULL;
	region->base = base;
	region->length = length;
	region->chunk_shift = shift;
	region->chunk_count = count;
	list_init(&region->loading);
	return region;
}

size_t reg_region_chunk_length(const struct reg_region *region, size_t index)
{
	return MIN(region->length - (index << region->chunk_shift),
		   chunk_span(region->chunk_shift));
}

static uint64_t bytes_before(const struct reg_region *region, size_t index)
{
	return MIN((uint64_t)index << region->chunk_shift, region->length);
}

void reg_region_report_progress(struct reg_region *region, const struct reg_pool_config *config)
{
	const size_t before = region->loaded;

	while (region->loaded < region->load_end && region->chunks[region->loaded] &&
	       region->chunks[region->loaded]->state == CHUNK_READY)
		region->loaded++;
	if (region->loaded == region->load_end) {
		list_remove(&region->loading);
		log_info(config->log, LOG_MEMORY, "registered %s of the %s at %p",
			 size_text(bytes_before(region, region->loaded)).text,
			 size_text(region->length).text, (const void *)region->base);
	} else if (region->loaded == before) {
		return;
	}
	config->on_progress(config->context, region->base, bytes_before(region, region->loaded),
			    bytes_before(region, region->load_end));
}
