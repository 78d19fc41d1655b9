#include "transport/queue/ah.h"

#include <errno.h>
#include <stdlib.h>

static void start_reaper(struct domain *domain);

int ah_create(struct domain *domain, const struct route *route, udg_peer_id peer, struct ah **path)
{
	struct ah *created = malloc(sizeof(*created));
	int result;

	if (!created)
		return -ENOMEM;
	*created = (struct ah){ .domain = domain, .peer = peer, .refs = 1 };
	result = domain->device->ops->create_path(domain->device, route, &created->device);
	if (result < 0) {
		free(created);
		return result;
	}
	*path = created;
	return 0;
}

static void reaper_run(struct job *job)
{
	struct domain *domain = container_of(job, struct domain, path_reaper);

	for (struct ah *path = domain->paths_being_reaped; path; path = path->next)
		domain->device->ops->destroy_path(domain->device, &path->device);
}

static void reaper_done(struct job *job, bool abandoned)
{
	struct domain *domain = domain_get(container_of(job, struct domain, path_reaper));

	(void)abandoned;
	while (domain->paths_being_reaped) {
		struct ah *path = domain->paths_being_reaped;

		domain->paths_being_reaped = path->next;
		free(path);
		domain_put(domain);
	}
	start_reaper(domain);
	domain_put(domain);
}

static void start_reaper(struct domain *domain)
{
	if (domain->paths_being_reaped || !domain->paths_to_reap)
		return;
	domain->paths_being_reaped = domain->paths_to_reap;
	domain->paths_to_reap = NULL;
	domain->path_reaper =
		(struct job){ .lane = JOB_LANE_TEARDOWN, .run = reaper_run, .done = reaper_done };
	worker_submit(domain->worker, &domain->path_reaper);
}

void ah_put(struct ah *path)
{
	struct domain *domain = path->domain;

	if (--path->refs)
		return;
	path->next = domain->paths_to_reap;
	domain->paths_to_reap = path;
	start_reaper(domain);
}
