#include "tests/memory/pool_rig.h"

#include <stdio.h>
#include <sys/mman.h>

#include "tests/support/test.h"

struct pool_rig rig;

static void on_log(enum udg_log_level level, const char *component, const char *line, void *user)
{
	(void)level;
	(void)component;
	(void)user;
	rig.warnings++;
	snprintf(rig.warning, sizeof(rig.warning), "%s", line);
}

static void on_progress(void *context, const void *address, uint64_t done, uint64_t total)
{
	(void)context;
	CHECK(address && done <= total);
	rig.progress_events++;
	rig.loads_ended += done == total;
	rig.done = done;
	rig.total = total;
}

void rig_prepare(void)
{
	rig = (struct pool_rig){ 0 };
	fake_machine_reset();
	fake_device_init(&rig.fake);
}

struct domain *rig_domain_of(struct fake_device *fake)
{
	const struct arena_request small = { .tx_depth = 4, .rx_depth = 4, .max_held = 1 };
	struct domain *domain;

	CHECK_EQ(domain_create(&fake->device, &small, rig.worker, 0, &domain, NULL), 0);
	return domain;
}

void rig_open(enum worker_mode mode, uint32_t max_count, uint64_t max_bytes)
{
	const struct reg_pool_config config = { .max_count = max_count,
						.max_bytes = max_bytes,
						.log = &rig.log,
						.stats = &rig.stats,
						.on_progress = on_progress };

	log_init(&rig.log, (struct clock){ 0 }, on_log, NULL);
	rig.memory = mmap(NULL, RIG_MEMORY_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(rig.memory != MAP_FAILED);
	CHECK_EQ(worker_create(mode, &rig.worker, NULL), 0);
	rig.domain = rig_domain_of(&rig.fake);
	rig.arena_bytes = rig.domain->arena.length;
	rig.fake.calls = 0;
	CHECK_EQ(reg_pool_create(&config, rig.domain, &rig.pool), 0);
}

void rig_close(void)
{
	if (rig.pool)
		CHECK(reg_pool_destroy(rig.pool, worker_deadline_ns(30000)));
	munmap(rig.memory, RIG_MEMORY_BYTES);
	domain_put(rig.domain);
	worker_close(rig.worker, worker_deadline_ns(30000));
	CHECK(rig.fake.destroyed);
	CHECK_EQ(fake_machine.pinned_bytes, 0);
	CHECK_EQ(rig.stats.registrations + rig.stats.registered_bytes, 0);
}

void rig_run_jobs(void)
{
	for (int jobs = 0; worker_run_one(rig.worker, JOB_LANE_DEVICE) ||
			   worker_run_one(rig.worker, JOB_LANE_TEARDOWN);
	     jobs++) {
		CHECK_LE(jobs, 1000);
		worker_collect(rig.worker);
	}
}

uint32_t rig_send(const struct fake_device *fake, const uint8_t *data)
{
	struct reg_region *region = reg_pool_borrow(rig.pool, data, DEVICE_MTU_MAX);
	struct reg_chunk *chunk;
	uint32_t key = 0;

	CHECK(region);
	chunk = reg_pool_pin(region, data, &key);
	if (chunk) {
		CHECK(fake_device_covers(fake, key, data, DEVICE_MTU_MAX));
		reg_pool_unpin(chunk);
	}
	reg_pool_return(region);
	return key;
}
