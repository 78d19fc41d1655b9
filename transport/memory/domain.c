#include "transport/memory/domain.h"

#include <errno.h>
#include <stdlib.h>

#include "transport/support/error.h"

void domain_retire(struct domain *domain)
{
	if (domain->retired)
		return;
	domain->retired = true;
	domain->device->ops->destroy_queues(domain->device);
	arena_deregister(&domain->arena, domain->device);
}

static void teardown_run(struct job *job)
{
	struct domain *domain = container_of(job, struct domain, teardown);

	domain_retire(domain);
	domain->device->ops->destroy(domain->device);
}

static void teardown_done(struct job *job, bool abandoned)
{
	struct domain *domain = container_of(job, struct domain, teardown);

	if (domain->census && !abandoned)
		--*domain->census;
	arena_destroy(&domain->arena);
	free(domain);
}

int domain_create(struct device *device, const struct arena_request *request, struct worker *worker,
		  struct domain **domain, struct udg_error *error)
{
	struct domain *created = calloc(1, sizeof(*created));
	const int result = created ? arena_create(&created->arena, device, request, error)
				   : error_set(error, -ENOMEM, "out of memory");

	if (result < 0) {
		free(created);
		device->ops->destroy(device);
		return result;
	}
	created->device = device;
	created->worker = worker;
	created->refs = 1;
	created->teardown = (struct job){ .lane = JOB_LANE_TEARDOWN,
					  .run = teardown_run,
					  .done = teardown_done };
	*domain = created;
	return 0;
}

void domain_put(struct domain *domain)
{
	if (--domain->refs == 0)
		worker_submit(domain->worker, &domain->teardown);
}
