#include "transport/memory/link.h"

#include <errno.h>
#include <stdlib.h>

#include "transport/support/error.h"

void link_retire(struct link *link)
{
	if (link->retired)
		return;
	link->retired = true;
	link->device->ops->destroy_queues(link->device);
	arena_deregister(&link->arena, link->device);
}

static void teardown_run(struct job *job)
{
	struct link *link = container_of(job, struct link, teardown);

	link_retire(link);
	link->device->ops->destroy(link->device);
}

static void teardown_done(struct job *job, bool abandoned)
{
	struct link *link = container_of(job, struct link, teardown);

	if (link->census && !abandoned)
		--*link->census;
	arena_destroy(&link->arena);
	free(link);
}

int link_create(struct device *device, const struct arena_request *request, struct worker *worker,
		struct link **link, struct udg_error *error)
{
	struct link *created = calloc(1, sizeof(*created));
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
	*link = created;
	return 0;
}

void link_put(struct link *link)
{
	if (--link->refs == 0)
		worker_submit(link->worker, &link->teardown);
}
