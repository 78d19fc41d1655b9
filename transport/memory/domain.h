/*
 * One opening of a device, with its arena: all that a reopen replaces.
 *
 * Paths, registrations, parked queues and jobs each hold a reference, because the device must
 * outlive them. The last one to go hands the device to a helper thread to be destroyed.
 */
#ifndef UDGRAM_MEMORY_DOMAIN_H
#define UDGRAM_MEMORY_DOMAIN_H

#include "transport/memory/arena.h"
#include "transport/support/worker.h"

struct ah;

struct domain {
	struct device *device;
	struct arena arena;
	struct worker *worker;
	uint32_t refs;	     /* changed on the loop's thread, or by an abandoned done() */
	uint32_t busy_banks; /* one bit for each bank of the arena that a queue has */
	bool retired;
	uint32_t *census; /* if set, counted down when it has been destroyed */
	struct job teardown;
	struct list lent; /* on the endpoint's list while it is kept only for held buffers */

	/* Address handles are destroyed off the loop, a batch at a time. See queue/ah.c. */
	struct job path_reaper;
	struct ah *paths_to_reap;
	struct ah *paths_being_reaped;
};

/* BLOCKING. Takes `device`, and destroys it on failure. The link has one reference. */
int domain_create(struct device *device, const struct arena_request *request, struct worker *worker,
		  struct domain **domain, struct udg_error *error);

/* BLOCKING, after shutdown. Destroys the queues and unpins the arena, which stays mapped. */
void domain_retire(struct domain *domain);

static inline struct domain *domain_get(struct domain *domain)
{
	domain->refs++;
	return domain;
}

/* The device must have been shut down before the last reference goes. */
void domain_put(struct domain *domain);

#endif
