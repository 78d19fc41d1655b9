/*
 * A device that only registers memory, on a machine whose limits a test sets. Linking it replaces
 * transport/memory/machine.c.
 */
#ifndef UDGRAM_TESTS_MEMORY_FAKE_DEVICE_H
#define UDGRAM_TESTS_MEMORY_FAKE_DEVICE_H

#include "transport/device/device.h"

#define FAKE_REGIONS 256

extern struct fake_machine {
	uint64_t memlock_bytes;
	uint64_t available_bytes;
	_Atomic uint64_t pinned_bytes;
} fake_machine;

struct fake_region {
	const uint8_t *address; /* NULL if the entry is free */
	size_t length;
	uint32_t key; /* never reused */
};

struct fake_device {
	struct device device;
	/* Its real limits, which caps does not admit to. */
	uint64_t byte_limit;
	uint32_t count_limit;
	int refusal; /* if set, every registration fails with it */

	struct fake_region regions[FAKE_REGIONS];
	uint32_t calls;
	uint32_t count;
	uint32_t most_count;
	uint64_t bytes;
	uint64_t most_bytes;
	bool destroyed;
};

/* Lifts the machine's limits. */
void fake_machine_reset(void);

/* Like an adapter with a 4096-byte MTU. */
void fake_device_init(struct fake_device *fake);

/* Whether the hardware could read these bytes with this key. */
bool fake_device_covers(const struct fake_device *fake, uint32_t key, const void *data,
			size_t length);

#endif
