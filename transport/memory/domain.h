/*
 * One opening of a device, with its arena: the protection domain that a reopen replaces.
 *
 * Address handles, registrations, parked queues, held buffers and jobs each have a reference,
 * because the device must outlive them. The last one to go hands the device to a helper thread to
 * be destroyed.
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
	uint8_t job_group;
	uint32_t refs;	     /* changed on the loop's thread, or by an abandoned done() */
	uint32_t busy_banks; /* one bit for each bank of the arena that a queue has */
	bool is_retired;
	int retire_error; /* the queues would not be destroyed */
	bool is_leaked;
	struct job teardown;

	bool command_is_out;
	struct job command;
	struct job *after_command;

	/* Address handles are destroyed off the loop, a batch at a time. See rail/ah.c. */
	struct job ah_reaper;
	struct ah *ahs_to_reap;
	struct ah *ahs_being_reaped;
};

/* BLOCKING. Takes `device`, and destroys it on failure. The domain has one reference. */
int domain_create(struct device *device, const struct arena_request *request, struct worker *worker,
		  uint8_t job_group, struct domain **domain, struct udg_error *error);

/* BLOCKING. For a domain whose device would not start, and which nobody else has seen. */
void domain_destroy_unused(struct domain *domain);

void domain_submit(struct domain *domain, struct job *job);

/* Has a helper thread call the device's run_command(). command_is_out is set until it returns. */
void domain_start_command(struct domain *domain);

/* Submits a job that destroys the queues, once no command can be using them. */
void domain_submit_after_command(struct domain *domain, struct job *job);

/* Shuts the device down, and drops the reference that the domain was created with. */
void domain_shut_down(struct domain *domain);

/*
 * BLOCKING, after shutdown. Destroys the queues and unpins the arena, which stays mapped. After an
 * error the hardware may still use the arena.
 */
int domain_retire(struct domain *domain);

static inline struct domain *domain_get(struct domain *domain)
{
	domain->refs++;
	return domain;
}

/* The device must have been shut down before the last reference goes. */
void domain_put(struct domain *domain);

/* The domain whose arena holds this buffer, or NULL if it is not a receive slot. */
struct domain *domain_of_buffer(const struct udg_buffer *buffer);

#endif
