#include "transport/rail/ah.h"

#include <stdlib.h>

struct create_job {
	struct job job;
	struct ah_factory *factory;
	struct ah *ah;
	struct route route;
	uint32_t serial;
	int result;
};

static void create_run(struct job *job)
{
	struct create_job *self = container_of(job, struct create_job, job);
	struct device *device = self->ah->domain->device;

	self->result = device->ops->create_path(device, &self->route, &self->ah->device);
}

static void create_done(struct job *job, bool abandoned)
{
	struct create_job *self = container_of(job, struct create_job, job);
	const struct rail_notice notice = { .type = RAIL_AH_CREATED,
					    .tag = self->ah->tag,
					    .error = self->result,
					    .route = &self->route,
					    .ah = self->result == 0 ? self->ah : NULL,
					    .serial = self->serial };

	if (!notice.ah) {
		domain_put(self->ah->domain);
		free(self->ah);
	}
	if (!abandoned) {
		self->factory->jobs--;
		rail_notify(self->factory->listener, notice);
	} else if (notice.ah) {
		ah_put(notice.ah);
	}
	free(self);
}

int ah_create(struct ah_factory *factory, struct domain *domain, const struct route *route,
	      uint64_t tag, uint32_t serial)
{
	struct create_job *self = factory->jobs < factory->max_jobs ? malloc(sizeof(*self)) : NULL;
	struct ah *ah = self ? malloc(sizeof(*ah)) : NULL;

	if (!ah) {
		free(self);
		return -ENOMEM;
	}
	*ah = (struct ah){ .domain = domain_get(domain), .tag = tag, .refs = 1 };
	*self = (struct create_job){
		.job = { .lane = JOB_LANE_AH, .run = create_run, .done = create_done },
		.factory = factory,
		.ah = ah,
		.route = *route,
		.serial = serial,
		.result = -ECANCELED, /* an abandoned job may never run */
	};
	factory->jobs++;
	domain_submit(domain, &self->job);
	return 0;
}

static void start_reaper(struct domain *domain);

static void reaper_run(struct job *job)
{
	struct domain *domain = container_of(job, struct domain, ah_reaper);

	for (struct ah *ah = domain->ahs_being_reaped; ah; ah = ah->next)
		domain->device->ops->destroy_path(domain->device, &ah->device);
}

static void reaper_done(struct job *job, bool abandoned)
{
	struct domain *domain = domain_get(container_of(job, struct domain, ah_reaper));

	(void)abandoned;
	while (domain->ahs_being_reaped) {
		struct ah *ah = domain->ahs_being_reaped;

		domain->ahs_being_reaped = ah->next;
		free(ah);
		domain_put(domain);
	}
	start_reaper(domain);
	domain_put(domain);
}

static void start_reaper(struct domain *domain)
{
	if (domain->ahs_being_reaped || !domain->ahs_to_reap)
		return;
	domain->ahs_being_reaped = domain->ahs_to_reap;
	domain->ahs_to_reap = NULL;
	domain->ah_reaper =
		(struct job){ .lane = JOB_LANE_TEARDOWN, .run = reaper_run, .done = reaper_done };
	domain_submit(domain, &domain->ah_reaper);
}

void ah_put(struct ah *ah)
{
	struct domain *domain = ah->domain;

	if (--ah->refs)
		return;
	ah->next = domain->ahs_to_reap;
	domain->ahs_to_reap = ah;
	start_reaper(domain);
}
