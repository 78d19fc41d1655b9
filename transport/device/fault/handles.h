/* The fault device's own paths and regions, each around the inner device's. Any thread. */
#ifndef UDGRAM_DEVICE_FAULT_HANDLES_H
#define UDGRAM_DEVICE_FAULT_HANDLES_H

#include <pthread.h>
#include <stdatomic.h>

#include "transport/device/device.h"

/* What device_path.handle points at. */
struct fault_path {
	struct device_path inner;
	uint32_t generation;
	_Atomic uint32_t packets; /* in the delay line, which can outlast the transport's use */
	struct list node;	  /* on `retired` */
};

struct fault_handles {
	struct device *inner;
	_Atomic uint32_t generation; /* an older path leads nowhere */
	_Atomic uint64_t registered_bytes;
	pthread_mutex_t lock; /* of `retired` */
	struct list retired;  /* destroyed paths that delayed packets may still need */
};

void fault_handles_init(struct fault_handles *handles, struct device *inner);
/* BLOCKING. The inner queues must be gone. */
void fault_handles_fini(struct fault_handles *handles);

/* BLOCKING, all four. */
int fault_path_create(struct fault_handles *handles, const struct route *route,
		      struct device_path *path);
void fault_path_destroy(struct fault_handles *handles, struct device_path *path);
int fault_region_create(struct fault_handles *handles, uint64_t limit, const void *address,
			size_t length, bool writable, struct device_region *region);
void fault_region_destroy(struct fault_handles *handles, const struct device_region *region);

struct device_region fault_region_inner(const struct device_region *region);

#endif
