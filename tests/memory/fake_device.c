#include "tests/memory/fake_device.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "transport/memory/machine.h"

struct fake_machine fake_machine;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint32_t last_key;

void fake_machine_reset(void)
{
	fake_machine.memlock_bytes = MEMORY_UNLIMITED;
	fake_machine.available_bytes = MEMORY_UNLIMITED;
	fake_machine.pinned_bytes = 0;
}

struct memlock machine_memlock(void)
{
	if (fake_machine.memlock_bytes == MEMORY_UNLIMITED)
		return (struct memlock){ MEMORY_UNLIMITED, 0 };
	return (struct memlock){ fake_machine.memlock_bytes, fake_machine.pinned_bytes };
}

uint64_t machine_available_bytes(void)
{
	return fake_machine.available_bytes;
}

static struct fake_device *fake_of(struct device *device)
{
	return container_of(device, struct fake_device, device);
}

static int refusal_for(const struct fake_device *fake, size_t length)
{
	if (fake->refusal)
		return fake->refusal;
	if (fake->device.caps.pins_memory && fake_machine.memlock_bytes == 0)
		return -EPERM;
	if (fake->device.caps.pins_memory &&
	    fake_machine.pinned_bytes + length > fake_machine.memlock_bytes)
		return -ENOMEM;
	if (length > fake_machine.available_bytes || fake->count >= fake->count_limit ||
	    fake->bytes + length > fake->byte_limit)
		return -ENOMEM;
	return 0;
}

/* The kernel reads the byte for us, and answers EFAULT where a load would crash. */
static bool is_readable(const void *byte)
{
	uint8_t copy;
	const struct iovec to = { &copy, 1 };
	const struct iovec from = { (void *)(uintptr_t)byte, 1 };

	return syscall(SYS_process_vm_readv, getpid(), &to, 1, &from, 1, 0) == 1 || errno != EFAULT;
}

static int register_memory(struct device *device, const void *address, size_t length, bool writable,
			   struct device_region *region)
{
	struct fake_device *fake = fake_of(device);
	struct fake_region *entry = fake->regions;
	int result;

	(void)writable;
	/* A region may be removed, and unmapped, while a helper thread is registering it. */
	if (!is_readable(address) || !is_readable((const uint8_t *)address + length - 1))
		return -EFAULT;
	pthread_mutex_lock(&lock);
	fake->calls++;
	result = refusal_for(fake, length);
	if (result == 0) {
		while (entry->address)
			entry++;
		*entry = (struct fake_region){ address, length, ++last_key };
		*region = (struct device_region){ entry, entry->key };
		fake->count++;
		fake->bytes += length;
		fake->most_count = MAX(fake->most_count, fake->count);
		fake->most_bytes = MAX(fake->most_bytes, fake->bytes);
		fake_machine.pinned_bytes += length;
	}
	pthread_mutex_unlock(&lock);
	return result;
}

static void deregister_memory(struct device *device, const struct device_region *region)
{
	struct fake_device *fake = fake_of(device);
	struct fake_region *entry = region->handle;

	pthread_mutex_lock(&lock);
	if (fake->destroyed || entry->key != region->key)
		abort();
	fake->count--;
	fake->bytes -= entry->length;
	fake_machine.pinned_bytes -= entry->length;
	*entry = (struct fake_region){ 0 };
	pthread_mutex_unlock(&lock);
}

static int destroy_queues(struct device *device)
{
	(void)device;
	return 0;
}

static void destroy(struct device *device)
{
	if (fake_of(device)->count)
		abort();
	fake_of(device)->destroyed = true;
}

void fake_device_init(struct fake_device *fake)
{
	static const struct device_ops ops = { .register_memory = register_memory,
					       .deregister_memory = deregister_memory,
					       .destroy_queues = destroy_queues,
					       .destroy = destroy };

	*fake = (struct fake_device){
		.device = { .ops = &ops,
			    .identity.name = "fake0",
			    .caps = { .mtu = DEVICE_MTU_MAX,
				      .max_tx_depth = 4096,
				      .max_rx_depth = 4096,
				      .tx_alignment = CACHE_LINE,
				      .rx_slot_size = DEVICE_MTU_MAX + CACHE_LINE,
				      .max_rx_slots = 4096,
				      .max_regions = 65536,
				      .max_region_bytes = UINT64_MAX,
				      .pins_memory = true } },
		.byte_limit = UINT64_MAX,
		.count_limit = FAKE_REGIONS,
	};
}

bool fake_device_covers(const struct fake_device *fake, uint32_t key, const void *data,
			size_t length)
{
	const uint8_t *bytes = data;
	bool covered = false;

	pthread_mutex_lock(&lock);
	for (const struct fake_region *r = fake->regions; r < fake->regions + FAKE_REGIONS; r++)
		if (r->address && r->key == key)
			covered = bytes >= r->address && bytes + length <= r->address + r->length;
	pthread_mutex_unlock(&lock);
	return covered;
}
