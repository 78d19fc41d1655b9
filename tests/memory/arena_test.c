#include "transport/memory/arena.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/memory/fake_device.h"
#include "tests/support/test.h"

static struct fake_device fake;
static struct arena_request request;
static struct arena arena;
static struct udg_error error;

static void start(void)
{
	fake_machine_reset();
	fake_device_init(&fake);
	request = (struct arena_request){ .tx_depth = 128, .rx_depth = 512, .max_held = 32 };
}

static int create(void)
{
	const int result = arena_create(&arena, &fake.device, &request, &error);

	CHECK_EQ(fake.count, result == 0);
	return result;
}

/* Banks and slots must lie apart, inside the one registration. */
static void check_layout_and_destroy(void)
{
	const struct device_caps *caps = &fake.device.caps;
	const struct rx_pool *pool = &arena.rx_pool;

	CHECK(arena.bank_count >= ARENA_BANKS_MIN && arena.bank_count <= ARENA_BANKS_MAX);
	CHECK_GE(arena.bank_bytes, (arena.tx_depth + 1) * align_up(caps->mtu, caps->tx_alignment));
	CHECK_EQ(pool->slot_count, MIN(arena.rx_depth, caps->max_rx_slots) + arena.max_held);
	CHECK(pool->slots[0].data >= arena_bank(&arena, arena.bank_count));
	CHECK_EQ((uintptr_t)pool->slots[0].data % CACHE_LINE, 0);
	CHECK(fake_device_covers(&fake, arena.region.key, arena.base, arena.length));
	CHECK(pool->slots[pool->slot_count - 1].data + pool->slot_size <=
	      arena.base + arena.length);
	memset(arena.base, 1, arena.length);
	arena_deregister(&arena, &fake.device);
	arena_destroy(&arena);
	CHECK_EQ(fake.count, 0);
}

TEST(a_default_arena_is_one_region_of_under_4_mib)
{
	start();
	fake_machine.memlock_bytes = 8 * MIB;
	CHECK_EQ(create(), 0);
	CHECK_LE(arena.length, 4 * MIB - 256 * KIB);
	CHECK(arena.tx_depth == 128 && arena.rx_depth == 512 && arena.bank_count == 3);
	CHECK_EQ(strlen(arena.warning.message), 0);
	check_layout_and_destroy();
}

TEST(a_depth_is_the_smaller_of_the_default_and_the_devices_limit)
{
	start();
	fake.device.caps.max_tx_depth = 63;
	fake.device.caps.max_rx_slots = 8;
	fake.device.caps.mtu = 1473;
	fake.device.caps.tx_alignment = 1;
	CHECK_EQ(create(), 0);
	CHECK(arena.tx_depth == 63 && arena.rx_depth == 512);
	check_layout_and_destroy();
}

TEST(a_fixed_depth_beyond_the_device_is_an_error)
{
	start();
	request.rx_depth = 5000;
	request.rx_depth_fixed = true;
	CHECK_EQ(create(), -EINVAL);
	CHECK_CONTAINS(error.message, "rx_depth 5000 is more than fake0 allows: use at most 4096");
}

TEST(the_arena_fits_a_small_memlock_and_leaves_some_for_the_provider)
{
	for (size_t limit = 192 * KIB; limit < 4 * MIB; limit += 208 * KIB) {
		start();
		fake_machine.memlock_bytes = limit;
		CHECK_EQ(create(), 0);
		CHECK(arena.length <= limit - 64 * KIB && arena.length >= limit / 3);
		CHECK_EQ(fake.calls, 1);
		CHECK_CONTAINS(arena.warning.message, "the locked-memory limit is");
		check_layout_and_destroy();
	}
}

TEST(below_the_minimum_the_error_names_memlock_and_ulimit)
{
	start();
	fake_machine.memlock_bytes = 16 * KIB;
	CHECK_EQ(create(), -ENOMEM);
	CHECK_CONTAINS(error.message, "cannot register 96 KiB on fake0, the least");
	CHECK_CONTAINS(error.message, "locked-memory limit is 16 KiB. Raise it with `ulimit -l`");
	fake_machine.memlock_bytes = 0;
	CHECK_EQ(create(), -ENOMEM);
	CHECK_CONTAINS(error.message, "locked-memory limit is 0 bytes");
}

TEST(memory_that_others_have_pinned_counts_against_the_limit)
{
	start();
	fake_machine.memlock_bytes = 8 * MIB;
	fake_machine.pinned_bytes = 7 * MIB;
	CHECK_EQ(create(), 0);
	CHECK_CONTAINS(arena.warning.message, "limit is 8 MiB, with 7 MiB in use");
	check_layout_and_destroy();
}

TEST(a_size_that_the_user_fixed_never_shrinks)
{
	start();
	request.tx_depth_fixed = true;
	fake_machine.memlock_bytes = 1536 * KIB;
	CHECK_EQ(create(), 0);
	CHECK(arena.tx_depth == 128 && arena.bank_count == ARENA_BANKS_MIN);
	check_layout_and_destroy();
	fake_machine.memlock_bytes = MIB;
	CHECK_EQ(create(), -ENOMEM);
	CHECK_CONTAINS(error.message, "`ulimit -l`");
	CHECK_CONTAINS(error.message, "Or lower tx_depth");
}

TEST(enomem_with_memlock_to_spare_is_the_devices_limit)
{
	start();
	fake.byte_limit = MIB;
	CHECK_EQ(create(), 0);
	CHECK_CONTAINS(arena.warning.message, "the device has reached its own limit");
	check_layout_and_destroy();
	fake.byte_limit = 0;
	CHECK_EQ(create(), -ENOMEM);
	CHECK_CONTAINS(error.message, "the device has reached its own limit");
}

TEST(a_device_that_pins_nothing_is_not_bound_by_memlock)
{
	start();
	fake.device.caps.pins_memory = false;
	fake.device.caps.max_region_bytes = 3 * MIB;
	fake_machine.memlock_bytes = 16 * KIB;
	CHECK_EQ(create(), 0);
	CHECK(arena.length > 2 * MIB && arena.length <= 3 * MIB);
	CHECK_CONTAINS(arena.warning.message, "the device has reached its own limit");
	check_layout_and_destroy();
}

TEST(plain_lack_of_memory_is_called_that)
{
	start();
	fake_machine.available_bytes = 8 * KIB;
	CHECK_EQ(create(), -ENOMEM);
	CHECK_CONTAINS(error.message, "is out of memory");
}

TEST(an_error_that_is_no_shortage_is_not_retried)
{
	start();
	fake.refusal = -ENODEV;
	CHECK_EQ(create(), -ENODEV);
	CHECK_EQ(fake.calls, 1);
	CHECK_CONTAINS(error.message, "No such device");
}

TEST(a_forked_child_shares_no_page_with_the_device)
{
	unsigned char resident;
	pid_t child;
	int status;

	start();
	CHECK_EQ(create(), 0);
	child = fork();
	if (child == 0)
		_exit(mincore(arena.base, 1, &resident) == 0);
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
	check_layout_and_destroy();
}
