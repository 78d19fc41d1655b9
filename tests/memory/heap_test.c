#include "transport/memory/heap.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/test.h"
#include "transport/support/util.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>

TEST(the_sanitizer_sees_an_overrun_and_a_freed_block)
{
	struct heap *heap;
	char *block;

	CHECK_EQ(heap_create(MIB, &heap), 0);
	block = heap_alloc(heap, 100);
	CHECK(!__asan_region_is_poisoned(block, 100) && __asan_address_is_poisoned(block + 100));
	heap_free(heap, block);
	CHECK(__asan_address_is_poisoned(block + 50));
	heap_destroy(heap);
	CHECK(!__asan_address_is_poisoned(block + 50));
}
#endif

TEST(an_empty_heap_gives_all_of_itself_and_no_more)
{
	static const size_t sizes[] = { 1, 100, 4097, MIB + 48, 33 * MIB - 16 };
	struct heap *heap;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		CHECK_EQ(heap_create(sizes[i], &heap), 0);
		CHECK_GE(heap_capacity(heap), sizes[i]);
		CHECK(!heap_alloc(heap, heap_capacity(heap) + 1) && !heap_alloc(heap, SIZE_MAX));
		CHECK(heap_alloc(heap, heap_capacity(heap)));
		CHECK(!heap_alloc(heap, 0));
		heap_destroy(heap);
	}
	CHECK_EQ(heap_create(SIZE_MAX, &heap), -ENOMEM);
}

struct held {
	uint8_t *data;
	size_t length;
};

/* The model is each block's own fill: an overlap or a stray header would change it. */
static void check_and_free(struct heap *heap, struct held *block, uint8_t fill)
{
	CHECK(block->data[0] == fill &&
	      memcmp(block->data, block->data + 1, block->length - 1) == 0);
	heap_free(heap, block->data);
	*block = (struct held){ 0 };
}

TEST(random_use_never_overlaps_and_merges_back_to_one_block)
{
	struct held blocks[256] = { 0 };
	uint32_t refusals = 0;
	uint64_t seed = 1;
	size_t live = 0;
	struct heap *heap;

	CHECK_EQ(heap_create(256 * KIB, &heap), 0);
	for (int round = 0; round < 100000; round++) {
		const uint8_t index = (uint8_t)random_next(&seed);
		const size_t scale = (size_t)1 << random_next(&seed) % 16;
		const size_t length = 1 + random_next(&seed) % scale;
		struct held *block = &blocks[index];

		live -= block->length;
		if (block->data)
			check_and_free(heap, block, index);
		block->data = heap_alloc(heap, length);
		if (!block->data) {
			refusals++;
			continue;
		}
		CHECK_EQ((uintptr_t)block->data % 16, 0);
		memset(block->data, index, length);
		block->length = length;
		live += length;
		CHECK(live <= heap_used(heap) && heap_used(heap) <= heap_capacity(heap));
	}
	CHECK(refusals > 0 && refusals < 20000);
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		if (blocks[i].data)
			check_and_free(heap, &blocks[i], (uint8_t)i);
	CHECK_EQ(heap_used(heap), 0);
	CHECK(heap_alloc(heap, heap_capacity(heap)));
	heap_destroy(heap);
}

TEST(pages_that_were_never_handed_out_stay_untouched)
{
	const uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
	unsigned char resident;
	struct heap *heap;
	uintptr_t start;

	CHECK_EQ(heap_create(32 * MIB, &heap), 0);
	start = (uintptr_t)heap_alloc(heap, 1000) & ~(page - 1);
	/* The first few may share a huge page with the block. */
	for (size_t offset = 4 * MIB; offset < 30 * MIB; offset += MIB) {
		CHECK_EQ(mincore((void *)(start + offset), page, &resident), 0);
		CHECK_EQ(resident & 1, 0);
	}
	heap_destroy(heap);
}
