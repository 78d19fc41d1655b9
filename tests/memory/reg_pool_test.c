#include <errno.h>

#include "tests/memory/pool_rig.h"
#include "tests/support/test.h"

#define GIB (1024 * MIB)

static void open_pool(uint32_t max_count, uint64_t max_bytes)
{
	rig_prepare();
	rig_open(WORKER_MANUAL, max_count, max_bytes);
}

static void add(size_t offset, size_t length)
{
	CHECK_EQ(reg_pool_add(rig.pool, rig.memory + offset, length, NULL), 0);
}

static uint32_t send_at(size_t offset)
{
	return rig_send(&rig.fake, rig.memory + offset);
}

/* A send that has its outcome while a parked queue still has the packet. */
static struct reg_chunk *abandon_send_at(size_t offset, uint32_t *key)
{
	struct reg_region *region = reg_pool_borrow(rig.pool, rig.memory + offset, 1);
	struct reg_chunk *chunk = reg_pool_pin(region, rig.memory + offset, key);

	CHECK(chunk);
	reg_pool_return(region);
	return chunk;
}

TEST(a_small_region_is_registered_at_once_and_reused)
{
	open_pool(16, GIB);
	add(0, MIB);
	CHECK(rig.loads_ended == 1 && rig.total == MIB);
	for (size_t offset = 0; offset < MIB; offset += DEVICE_MTU_MAX)
		CHECK(send_at(offset));
	CHECK(rig.fake.calls == 1 && rig.stats.registration_calls == 1);
	CHECK(rig.stats.registrations == 1 && rig.stats.registered_bytes == MIB);
	rig_close();
}

TEST(a_large_region_is_registered_off_the_loop_with_progress)
{
	open_pool(1024, GIB);
	add(1, 60 * MIB + 5);
	CHECK(!send_at(1) && rig.fake.calls == 0);
	rig_run_jobs();
	CHECK(rig.progress_events >= 3 && rig.loads_ended == 1);
	CHECK(rig.done == 60 * MIB + 5 && rig.fake.calls == 61);
	/* A packet that starts on a chunk's last byte does not straddle. */
	for (size_t offset = MIB; offset < 60 * MIB; offset += MIB)
		CHECK(send_at(offset) && send_at(offset) != send_at(offset + 1));
	rig_close();
}

TEST(only_declared_bytes_can_be_borrowed)
{
	struct udg_error error;

	open_pool(16, GIB);
	add(100, 100);
	add(200, 100);
	CHECK(!reg_pool_borrow(rig.pool, rig.memory + 99, 2));
	CHECK(!reg_pool_borrow(rig.pool, rig.memory + 150, 51));
	CHECK(!reg_pool_borrow(rig.pool, rig.memory + 250, SIZE_MAX));
	CHECK_EQ(reg_pool_add(rig.pool, rig.memory, 101, &error), -EEXIST);
	CHECK_CONTAINS(error.message, "overlaps");
	CHECK_EQ(reg_pool_add(rig.pool, NULL, 1, &error), -EINVAL);
	CHECK_EQ(reg_pool_add(rig.pool, rig.memory, 0, &error), -EINVAL);
	CHECK_EQ(reg_pool_add(rig.pool, rig.memory + MIB, SIZE_MAX, &error), -EINVAL);
	CHECK_EQ(reg_pool_remove(rig.pool, rig.memory + 101, &error), -ENOENT);
	rig_close();
}

TEST(the_bounds_are_the_smaller_of_policy_device_and_memlock)
{
	uint64_t bytes;
	uint32_t count;

	rig_prepare();
	rig.fake.device.caps.max_regions = 11;
	fake_machine.memlock_bytes = 8 * MIB;
	rig_open(WORKER_MANUAL, 1024, GIB);
	reg_pool_limits(rig.pool, &count, &bytes);
	CHECK(count == 10 && bytes > 7 * MIB && bytes < 8 * MIB - rig.arena_bytes);
	add(0, 20 * MIB);
	rig_run_jobs();
	CHECK(rig.total == 7 * MIB && rig.loads_ended == 1);
	CHECK(rig.warnings == 1 && rig.stats.registration_failures == 0);
	CHECK_CONTAINS(rig.warning, "`ulimit -l`");
	rig_close();
}

TEST(a_pool_smaller_than_a_chunk_uses_smaller_chunks)
{
	open_pool(16, 300 * KIB);
	add(0, 4 * MIB);
	rig_run_jobs();
	CHECK(send_at(0) && rig.total == 256 * KIB);
	rig_close();
}

TEST(a_miss_evicts_the_least_recently_used_that_is_not_pinned)
{
	struct reg_chunk *pinned;
	uint32_t key;

	open_pool(3, GIB);
	add(0, 8 * MIB);
	rig_run_jobs();
	CHECK_EQ(rig.total, 3 * MIB);
	pinned = abandon_send_at(0, &key);
	CHECK(send_at(2 * MIB) && send_at(MIB) && !send_at(5 * MIB));
	rig_run_jobs();
	CHECK(send_at(5 * MIB) && send_at(MIB) && send_at(0) == key && !send_at(2 * MIB));
	CHECK_EQ(rig.fake.most_count, 1 + 3);
	reg_pool_unpin(pinned);
	rig_close();
}

TEST(deregistration_is_batched_off_the_loop)
{
	open_pool(1024, GIB);
	add(0, 40 * MIB);
	rig_run_jobs();
	CHECK_EQ(reg_pool_remove(rig.pool, rig.memory, NULL), 0);
	CHECK_EQ(rig.fake.count, 1 + 40);
	CHECK(worker_run_one(rig.worker, JOB_LANE_DEVICE));
	CHECK_EQ(rig.fake.count, 1);
	rig_close();
}

TEST(enomem_evicts_and_retries)
{
	open_pool(1024, GIB);
	rig.fake.byte_limit = rig.arena_bytes + 2 * MIB;
	for (size_t i = 0; i < 10; i++) {
		add(i * MIB, MIB);
		rig_run_jobs();
		CHECK(send_at(i * MIB));
	}
	CHECK_EQ(rig.stats.registration_evictions, 8);
	CHECK(rig.stats.registration_failures == 1 && rig.warnings == 1);
	CHECK_CONTAINS(rig.warning, "the device has reached its own limit");
	rig_close();
}

TEST(a_load_that_meets_a_hidden_limit_keeps_what_fitted_and_ends)
{
	open_pool(1024, GIB);
	rig.fake.count_limit = 1 + 20;
	add(0, 60 * MIB);
	rig_run_jobs();
	CHECK(rig.loads_ended == 1 && rig.total == 20 * MIB);
	CHECK(send_at(0) && rig.stats.registration_evictions == 0);
	rig_close();
}

TEST(with_no_room_at_all_sends_copy_and_seldom_ask_again)
{
	uint32_t sends = 0;

	open_pool(1024, GIB);
	rig.fake.refusal = -ENOMEM;
	add(0, MIB);
	rig_run_jobs();
	CHECK(rig.loads_ended == 1 && rig.total == 0);
	rig.fake.refusal = 0;
	for (; !send_at(0) && sends < 1000000; sends++)
		rig_run_jobs();
	CHECK(sends > 10000 && sends < 1000000);
	CHECK_EQ(rig.fake.calls, 2);
	rig_close();
}

TEST(a_device_that_always_says_enomem_does_not_empty_the_pool)
{
	open_pool(1024, GIB);
	add(0, 10 * MIB);
	rig_run_jobs();
	rig.fake.refusal = -ENOMEM;
	add(10 * MIB, MIB);
	for (int i = 0; i < 100; i++) {
		CHECK(!send_at(10 * MIB));
		rig_run_jobs();
	}
	CHECK_GE(rig.stats.registrations, 9);
	rig_close();
}

TEST(memory_that_cannot_be_registered_is_copied_with_one_warning)
{
	open_pool(1024, GIB);
	rig.fake.refusal = -EFAULT;
	add(0, 60 * MIB);
	rig_run_jobs();
	rig.fake.calls = 0;
	CHECK(!send_at(30 * MIB));
	rig_run_jobs();
	CHECK(rig.fake.calls == 0 && rig.warnings == 1 && rig.loads_ended == 1);
	CHECK_CONTAINS(rig.warning, "Bad address. Sends from it will be copied");
	rig_close();
}

TEST(a_lent_region_cannot_be_removed)
{
	struct reg_region *region;

	open_pool(16, GIB);
	add(0, MIB);
	region = reg_pool_borrow(rig.pool, rig.memory, MIB);
	CHECK_EQ(reg_pool_remove(rig.pool, rig.memory, NULL), -EBUSY);
	reg_pool_return(region);
	CHECK_EQ(reg_pool_remove(rig.pool, rig.memory, NULL), 0);
	CHECK(!reg_pool_borrow(rig.pool, rig.memory, 1));
	rig_close();
}

TEST(a_new_region_at_a_freed_address_never_gets_the_old_key)
{
	uint32_t old_key;

	open_pool(16, GIB);
	add(0, MIB);
	old_key = send_at(0);
	CHECK_EQ(reg_pool_remove(rig.pool, rig.memory, NULL), 0);
	add(0, MIB);
	CHECK(send_at(0) > old_key);
	rig_close();
}

TEST(no_job_touches_a_region_after_its_removal)
{
	open_pool(1024, GIB);
	add(0, 60 * MIB);
	CHECK_EQ(reg_pool_remove(rig.pool, rig.memory, NULL), 0);
	rig_run_jobs();
	CHECK(rig.fake.calls == 0 && rig.progress_events == 0);
	rig_close();
}

TEST(a_parked_queue_cannot_read_memory_that_was_given_back)
{
	uint32_t key;

	open_pool(16, GIB);
	add(0, MIB);
	(void)abandon_send_at(0, &key);
	add(MIB, 8 * MIB); /* a batch is out, and the revocation has to follow it */
	CHECK(fake_device_covers(&rig.fake, key, rig.memory, 1));
	CHECK(reg_pool_destroy(rig.pool, worker_deadline_ns(30000)));
	rig.pool = NULL;
	CHECK(!fake_device_covers(&rig.fake, key, rig.memory, 1));
	rig_close();
}

TEST(after_a_reopen_the_old_device_lives_only_as_long_as_its_pins)
{
	static struct fake_device reopened;
	struct reg_chunk *pinned;
	struct domain *old;
	uint32_t key;

	open_pool(16, GIB);
	add(0, 4 * MIB);
	rig_run_jobs();
	pinned = abandon_send_at(0, &key);
	fake_device_init(&reopened);
	old = rig.domain;
	rig.domain = rig_domain_of(&reopened);
	reg_pool_set_domain(rig.pool, rig.domain);
	domain_put(old);
	CHECK(!rig_send(&reopened, rig.memory));
	rig_run_jobs();
	CHECK(rig_send(&reopened, rig.memory));
	CHECK(fake_device_covers(&rig.fake, key, rig.memory, 1) && rig.fake.count == 1 + 1);
	reg_pool_unpin(pinned);
	rig_run_jobs();
	CHECK(rig.fake.destroyed);
	rig_close();
	CHECK(reopened.destroyed);
}
