#include "transport/queue/path.h"

#include <errno.h>
#include <stdlib.h>

static void start_reaper(struct link *link);

int path_create(struct link *link, const struct route *route, udg_peer_id peer, struct path **path)
{
	struct path *created = malloc(sizeof(*created));
	int result;

	if (!created)
		return -ENOMEM;
	*created = (struct path){ .link = link, .peer = peer, .refs = 1 };
	result = link->device->ops->create_path(link->device, route, &created->device);
	if (result < 0) {
		free(created);
		return result;
	}
	*path = created;
	return 0;
}

static void reaper_run(struct job *job)
{
	struct link *link = container_of(job, struct link, path_reaper);

	for (struct path *path = link->paths_being_reaped; path; path = path->next)
		link->device->ops->destroy_path(link->device, &path->device);
}

static void reaper_done(struct job *job, bool abandoned)
{
	struct link *link = link_get(container_of(job, struct link, path_reaper));

	(void)abandoned;
	while (link->paths_being_reaped) {
		struct path *path = link->paths_being_reaped;

		link->paths_being_reaped = path->next;
		free(path);
		link_put(link);
	}
	start_reaper(link);
	link_put(link);
}

static void start_reaper(struct link *link)
{
	if (link->paths_being_reaped || !link->paths_to_reap)
		return;
	link->paths_being_reaped = link->paths_to_reap;
	link->paths_to_reap = NULL;
	link->path_reaper =
		(struct job){ .lane = JOB_LANE_TEARDOWN, .run = reaper_run, .done = reaper_done };
	worker_submit(link->worker, &link->path_reaper);
}

void path_put(struct path *path)
{
	struct link *link = path->link;

	if (--path->refs)
		return;
	path->next = link->paths_to_reap;
	link->paths_to_reap = path;
	start_reaper(link);
}
