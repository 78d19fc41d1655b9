/*
 * Two-level segregated fit. Free blocks sit on one list for each size class, and two levels of
 * bitmaps find the smallest class that is not empty. A freed block merges with free neighbours.
 */
#include "transport/memory/heap.h"

#include <errno.h>
#include <stdalign.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "transport/support/util.h"

#if defined(__has_include) && __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h> /* its macros do nothing without AddressSanitizer */
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#endif

#define GRAIN 16u
#define STEP_BITS 4u /* each power of two is split into 1 << STEP_BITS classes */
#define STEPS (1u << STEP_BITS)
#define LEVELS 34u
#define HEAP_BYTES_MAX (UINT64_C(1) << 40)

struct block {
	struct block *before; /* the neighbour at the lower address, or NULL */
	size_t size;	      /* of the payload, with BLOCK_FREE in the low bit */
	/* The payload starts here. Only a free block has these. */
	alignas(GRAIN) struct block *next_free;
	struct block *prev_free;
};

#define BLOCK_FREE ((size_t)1)
#define HEADER offsetof(struct block, next_free)

struct heap {
	char *base;
	size_t length;
	size_t used;
	size_t touched; /* nothing beyond this was ever handed out */
	uint64_t level_map;
	uint32_t step_maps[LEVELS];
	struct block *lists[LEVELS][STEPS];
};

struct size_class {
	uint32_t level;
	uint32_t step;
};

static struct size_class class_of(size_t size)
{
	const uint64_t grains = size / GRAIN;
	uint32_t shift;

	if (grains < STEPS)
		return (struct size_class){ 0, (uint32_t)grains };
	shift = 63 - (uint32_t)__builtin_clzll(grains) - STEP_BITS;
	return (struct size_class){ shift + 1, (uint32_t)(grains >> shift) - STEPS };
}

static size_t size_of(const struct block *block)
{
	return block->size & ~BLOCK_FREE;
}

static bool is_free(const struct block *block)
{
	return block && (block->size & BLOCK_FREE);
}

static char *payload_of(struct block *block)
{
	return (char *)block + HEADER;
}

static struct block *block_after(const struct heap *heap, struct block *block)
{
	char *end = payload_of(block) + size_of(block);

	return end == heap->base + heap->length ? NULL : (void *)end;
}

static void add_free(struct heap *heap, struct block *block)
{
	const struct size_class class = class_of(block->size);
	struct block **list = &heap->lists[class.level][class.step];
	struct block *after = block_after(heap, block);

	if (after)
		after->before = block;
	block->size |= BLOCK_FREE;
	block->prev_free = NULL;
	block->next_free = *list;
	if (*list)
		(*list)->prev_free = block;
	*list = block;
	heap->step_maps[class.level] |= 1u << class.step;
	heap->level_map |= UINT64_C(1) << class.level;
}

static void remove_free(struct heap *heap, struct block *block)
{
	const struct size_class class = class_of(size_of(block));

	block->size &= ~BLOCK_FREE;
	if (block->next_free)
		block->next_free->prev_free = block->prev_free;
	if (block->prev_free) {
		block->prev_free->next_free = block->next_free;
		return;
	}
	heap->lists[class.level][class.step] = block->next_free;
	if (block->next_free)
		return;
	heap->step_maps[class.level] &= ~(1u << class.step);
	if (heap->step_maps[class.level] == 0)
		heap->level_map &= ~(UINT64_C(1) << class.level);
}

/* The first block of the request's own class may do. Any block of a higher class will. */
static struct block *find_free(const struct heap *heap, size_t size)
{
	struct size_class class = class_of(size);
	struct block *first = heap->lists[class.level][class.step];
	uint32_t steps;

	if (first && size_of(first) >= size)
		return first;
	steps = heap->step_maps[class.level] & (~1u << class.step);
	if (steps == 0) {
		const uint64_t levels = heap->level_map & (~UINT64_C(1) << class.level);

		if (levels == 0)
			return NULL;
		class.level = (uint32_t)__builtin_ctzll(levels);
		steps = heap->step_maps[class.level];
	}
	return heap->lists[class.level][__builtin_ctz(steps)];
}

static void split(struct heap *heap, struct block *block, size_t size)
{
	struct block *rest = (void *)(payload_of(block) + size);

	ASAN_UNPOISON_MEMORY_REGION(rest, sizeof(*rest));
	rest->before = block;
	rest->size = block->size - size - HEADER;
	block->size = size;
	add_free(heap, rest);
}

int heap_create(size_t bytes, struct heap **heap)
{
	struct heap *created;

	if (bytes > MIN(HEAP_BYTES_MAX, SIZE_MAX / 2))
		return -ENOMEM;
	created = calloc(1, sizeof(*created));
	if (!created)
		return -ENOMEM;
	created->length = HEADER + align_up(MAX(bytes, GRAIN), GRAIN);
	created->base = mmap(NULL, created->length, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (created->base == MAP_FAILED) {
		free(created);
		return -ENOMEM;
	}
	/* With huge pages, a pool that is barely used would still take megabytes. */
	(void)madvise(created->base, created->length, MADV_NOHUGEPAGE);
	*(struct block *)(void *)created->base = (struct block){ .size = heap_capacity(created) };
	add_free(created, (void *)created->base);
	*heap = created;
	return 0;
}

void heap_destroy(struct heap *heap)
{
	if (!heap)
		return;
	ASAN_UNPOISON_MEMORY_REGION(heap->base, heap->touched);
	munmap(heap->base, heap->length);
	free(heap);
}

void *heap_alloc(struct heap *heap, size_t bytes)
{
	struct block *block;
	char *payload;
	size_t size;

	if (bytes > heap_capacity(heap))
		return NULL;
	size = align_up(MAX(bytes, GRAIN), GRAIN);
	block = find_free(heap, size);
	if (!block)
		return NULL;
	remove_free(heap, block);
	if (block->size - size >= sizeof(*block))
		split(heap, block, size);
	payload = payload_of(block);
	heap->used += block->size;
	heap->touched = MAX(heap->touched, (size_t)(payload - heap->base) + block->size);
	ASAN_POISON_MEMORY_REGION(payload, block->size);
	ASAN_UNPOISON_MEMORY_REGION(payload, bytes);
	return payload;
}

void heap_free(struct heap *heap, void *block)
{
	struct block *freed;
	struct block *after;

	if (!block)
		return;
	freed = (void *)((char *)block - HEADER);
	after = block_after(heap, freed);
	heap->used -= freed->size;
	ASAN_POISON_MEMORY_REGION(block, freed->size);
	ASAN_UNPOISON_MEMORY_REGION(freed, sizeof(*freed));
	if (is_free(after)) {
		remove_free(heap, after);
		freed->size += HEADER + after->size;
	}
	if (is_free(freed->before)) {
		remove_free(heap, freed->before);
		freed->before->size += HEADER + freed->size;
		freed = freed->before;
	}
	add_free(heap, freed);
}

size_t heap_capacity(const struct heap *heap)
{
	return heap->length - HEADER;
}

size_t heap_used(const struct heap *heap)
{
	return heap->used;
}

bool heap_contains(const struct heap *heap, const void *block)
{
	return (uintptr_t)block - (uintptr_t)heap->base < heap->length;
}
