/* A registration pool on a fake device. The device's counts include the arena. */
#ifndef UDGRAM_TESTS_MEMORY_POOL_RIG_H
#define UDGRAM_TESTS_MEMORY_POOL_RIG_H

#include "tests/memory/fake_device.h"
#include "transport/memory/reg_pool.h"

#define RIG_MEMORY_BYTES (64 * MIB)

extern struct pool_rig {
	struct fake_device fake;
	struct worker *worker;
	struct domain *domain;
	struct reg_pool *pool; /* a test that destroys it sets this to NULL */
	struct log log;
	struct udg_stats stats;
	uint8_t *memory;
	size_t arena_bytes;
	uint32_t warnings;
	char warning[512];
	uint32_t progress_events;
	uint32_t loads_ended;
	uint64_t done;
	uint64_t total;
} rig;

/* Set up the machine and the device between these two. */
void rig_prepare(void);
void rig_open(enum worker_mode mode, uint32_t max_count, uint64_t max_bytes);

/* Checks that the device was left empty, and destroyed. */
void rig_close(void);

struct domain *rig_domain_of(struct fake_device *fake);
void rig_run_jobs(void);

/* Sends a full packet from there, if it can: returns the key, which it has checked, or zero. */
uint32_t rig_send(const struct fake_device *fake, const uint8_t *data);

#endif
