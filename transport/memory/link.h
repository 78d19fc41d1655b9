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

struct path;

struct link {
	struct device *device;
	struct arena arena;
	struct worker *worker;
	uint32_t refs;	     /* changed on the loop's thread, or by an abandoned done() */
	uint32_t busy_banks; /* one bit for each bank of the arena that a queue has */
	bool retired;
	uint32_t *census; /* if set, counted down when it has been destroyed */
	struct job teardown;
	struct list lent; /* on the endpoint's list while it is kept only for held buffers */

	/* Address handles are destroyed off the loop, a batch at a time. See queue/path.c. */
	struct job path_reaper;
	struct path *paths_to_reap;
	struct path *paths_being_reaped;
};

/* BLOCKING. Takes `device`, and destroys it on failure. The link has one reference. */
int link_create(struct device *device, const struct arena_request *request, struct worker *worker,
		struct link **link, struct udg_error *error);

/* BLOCKING, after shutdown. Destroys the queues and unpins the arena, which stays mapped. */
void link_retire(struct link *link);

static inline struct link *link_get(struct link *link)
{
	link->refs++;
	return link;
}

/* The device must have been shut down before the last reference goes. */
void link_put(struct link *link);

#endif
