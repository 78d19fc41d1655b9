/* Random use of the pool, in which a removed region really becomes unreadable. */
#include <sys/mman.h>

#include "tests/memory/pool_rig.h"
#include "tests/support/test.h"

#define SLOTS 8u
#define SLOT_BYTES (RIG_MEMORY_BYTES / SLOTS)
#define MAX_COUNT 6u
#define MAX_BYTES (4 * MIB)

struct stress {
	uint64_t seed;
	size_t lengths[SLOTS]; /* zero where there is no region */
	struct reg_chunk *pins[SLOTS];
	uint32_t hits;
};

static size_t below(struct stress *stress, size_t bound)
{
	return random_next(&stress->seed) % bound;
}

static void add_or_remove(struct stress *stress, size_t slot)
{
	uint8_t *base = rig.memory + slot * SLOT_BYTES;
	size_t *length = &stress->lengths[slot];

	if (*length) {
		CHECK_EQ(reg_pool_remove(rig.pool, base, NULL), 0);
		CHECK_EQ(mprotect(base, SLOT_BYTES, PROT_NONE), 0);
		*length = 0;
		return;
	}
	*length = DEVICE_MTU_MAX + 1 + below(stress, below(stress, 2) ? MIB : SLOT_BYTES / 2);
	CHECK_EQ(mprotect(base, SLOT_BYTES, PROT_READ), 0);
	CHECK_EQ(reg_pool_add(rig.pool, base, *length, NULL), 0);
}

static void pin_or_unpin(struct stress *stress, size_t slot)
{
	const uint8_t *base = rig.memory + slot * SLOT_BYTES;
	struct reg_region *region = reg_pool_borrow(rig.pool, base, 1);
	struct reg_chunk *pinned = stress->pins[slot];
	uint32_t key;

	stress->pins[slot] = region && !pinned ? reg_pool_pin(region, base, &key) : NULL;
	if (pinned)
		reg_pool_unpin(pinned);
	if (region)
		reg_pool_return(region);
}

static void step(struct stress *stress, enum worker_mode mode)
{
	const size_t slot = below(stress, SLOTS);
	const size_t length = stress->lengths[slot];
	const size_t action = below(stress, 16);

	if (action == 0)
		add_or_remove(stress, slot);
	else if (action == 1)
		pin_or_unpin(stress, slot);
	else if (action < 4)
		worker_collect(rig.worker);
	else if (action < 6 && mode == WORKER_MANUAL)
		(void)worker_run_one(rig.worker, JOB_LANE_DEVICE);
	else if (action == 6 && below(stress, 20) == 0)
		reg_pool_set_domain(rig.pool, rig.domain);
	else if (length)
		stress->hits +=
			rig_send(&rig.fake, rig.memory + slot * SLOT_BYTES +
						    below(stress, length - DEVICE_MTU_MAX)) != 0;
}

static uint32_t run(enum worker_mode mode, uint64_t seed)
{
	struct stress stress = { .seed = seed };

	rig_prepare();
	rig_open(mode, MAX_COUNT, MAX_BYTES);
	if (seed % 2)
		rig.fake.byte_limit = below(&stress, MAX_BYTES);
	for (int i = 0; i < 3000; i++)
		step(&stress, mode);
	rig_close();
	CHECK_LE(rig.fake.most_count, 1 + MAX_COUNT);
	CHECK_LE(rig.fake.most_bytes, rig.arena_bytes + MAX_BYTES);
	return stress.hits;
}

TEST(random_use_keeps_the_bounds_and_the_rule_for_freed_memory)
{
	uint32_t hits = 0;

	for (uint64_t seed = 0; seed < 100; seed++)
		hits += run(WORKER_MANUAL, seed);
	CHECK_GE(hits, 10000);
}

TEST(so_does_random_use_against_real_helper_threads)
{
	uint32_t hits = 0;

	for (uint64_t seed = 0; seed < 30; seed++)
		hits += run(WORKER_THREADS, seed);
	CHECK_GE(hits, 1);
}
