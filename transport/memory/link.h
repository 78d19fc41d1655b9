/*
 * One opening of a device, with its arena: all that a reopen replaces.
 *
 * Paths, registrations, parked queues and jobs each hold a reference, because the device must
 * outlive them. The last one to go hands the device to a helper thread to be destroyed.
 */
#ifndef UDGRAM_MEMORY_LINK_H
#define UDGRAM_MEMORY_LINK_H

#include "transport/memory/arena.h"
#include "transport/support/worker.h"

struct link {
	struct device *device;
	struct arena arena;
	struct worker *worker;
	uint32_t refs; /* changed on the loop's thread, or by an abandoned done() */
	struct job teardown;
};

/* BLOCKING. Takes `device`, and destroys it on failure. The link has one reference. */
int link_create(struct device *device, const struct arena_request *request, struct worker *worker,
		struct link **link, struct udg_error *error);

static inline struct link *link_get(struct link *link)
{
	link->refs++;
	return link;
}

/* The device must have been shut down before the last reference goes. */
void link_put(struct link *link);

#endif
