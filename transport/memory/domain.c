#include "transport/memory/domain.h"

#include <stdlib.h>

#include "transport/support/error.h"
#include "transport/support/leak.h"

int domain_retire(struct domain *domain)
{
	if (domain->is_retired)
		return domain->retire_error;
	domain->is_retired = true;
	domain->retire_error = domain->device->ops->destroy_queues(domain->device);
	if (domain->retire_error == 0)
		arena_deregister(&domain->arena, domain->device);
	return domain->retire_error;
}

static void teardown_run(struct job *job)
{
	struct domain *domain = container_of(job, struct domain, teardown);

	if (domain_retire(domain) == 0)
		domain->device->ops->destroy(domain->device);
}

static void teardown_done(struct job *job, bool abandoned)
{
	struct domain *domain = container_of(job, struct domain, teardown);

	(void)abandoned;
	if (domain->retire_error) {
		leak_on_purpose(domain);
		return;
	}
	arena_destroy(&domain->arena);
	free(domain);
}

static void command_run(struct job *job)
{
	struct device *device = container_of(job, struct domain, command)->device;

	device->ops->run_command(device);
}

static void command_done(struct job *job, bool abandoned)
{
	struct domain *domain = container_of(job, struct domain, command);

	(void)abandoned;
	domain->command_is_out = false;
	if (domain->after_command)
		domain_submit(domain, domain->after_command);
	domain_put(domain);
}

int domain_create(struct device *device, const struct arena_request *request, struct worker *worker,
		  uint8_t job_group, struct domain **domain, struct udg_error *error)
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
	created->job_group = job_group;
	created->refs = 1;
	created->teardown = (struct job){ .lane = JOB_LANE_TEARDOWN,
					  .run = teardown_run,
					  .done = teardown_done };
	created->command =
		(struct job){ .lane = JOB_LANE_COMMAND, .run = command_run, .done = command_done };
	*domain = created;
	return 0;
}

void domain_destroy_unused(struct domain *domain)
{
	domain->device->ops->shutdown(domain->device);
	teardown_run(&domain->teardown);
	teardown_done(&domain->teardown, true);
}

void domain_submit(struct domain *domain, struct job *job)
{
	job->group = domain->job_group;
	worker_submit(domain->worker, job);
}

void domain_start_command(struct domain *domain)
{
	domain->command_is_out = true;
	domain_submit(domain_get(domain), &domain->command);
}

void domain_submit_after_command(struct domain *domain, struct job *job)
{
	if (domain->command_is_out)
		domain->after_command = job;
	else
		domain_submit(domain, job);
}

void domain_shut_down(struct domain *domain)
{
	domain->device->ops->shutdown(domain->device);
	domain_put(domain);
}

void domain_put(struct domain *domain)
{
	if (--domain->refs == 0)
		domain_submit(domain, &domain->teardown);
}

struct domain *domain_of_buffer(const struct udg_buffer *buffer)
{
	struct rx_pool *pool = rx_pool_of(buffer);

	return pool ? container_of(pool, struct domain, arena.rx_pool) : NULL;
}
