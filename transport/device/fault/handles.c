#include "transport/device/fault/handles.h"

#include <errno.h>
#include <stdlib.h>

struct fault_region {
	struct device_region inner;
	size_t length;
};

void fault_handles_init(struct fault_handles *handles, struct device *inner)
{
	*handles = (struct fault_handles){ .inner = inner, .lock = PTHREAD_MUTEX_INITIALIZER };
	list_init(&handles->retired);
}

static void destroy_paths(struct fault_handles *handles, struct list *paths)
{
	list_for_each_safe(node, paths) {
		struct fault_path *path = container_of(node, struct fault_path, node);

		handles->inner->ops->destroy_path(handles->inner, &path->inner);
		free(path);
	}
}

void fault_handles_fini(struct fault_handles *handles)
{
	destroy_paths(handles, &handles->retired);
	pthread_mutex_destroy(&handles->lock);
}

int fault_path_create(struct fault_handles *handles, const struct route *route,
		      struct device_path *path)
{
	struct fault_path *created = calloc(1, sizeof(*created));
	int result;

	if (!created)
		return -ENOMEM;
	created->generation = atomic_load(&handles->generation);
	result = handles->inner->ops->create_path(handles->inner, route, &created->inner);
	if (result < 0) {
		free(created);
		return result;
	}
	*path = created->inner;
	path->handle = created;
	return 0;
}

/* The loop's thread may not block, so a path that outlives this call goes in a later one. */
void fault_path_destroy(struct fault_handles *handles, struct device_path *path)
{
	struct fault_path *retiring = path->handle;
	struct list unused;

	list_init(&unused);
	pthread_mutex_lock(&handles->lock);
	list_append(&handles->retired, &retiring->node);
	list_for_each_safe(node, &handles->retired) {
		if (atomic_load(&container_of(node, struct fault_path, node)->packets) == 0) {
			list_remove(node);
			list_append(&unused, node);
		}
	}
	pthread_mutex_unlock(&handles->lock);
	destroy_paths(handles, &unused);
	path->handle = NULL;
}

int fault_region_create(struct fault_handles *handles, uint64_t limit, const void *address,
			size_t length, bool writable, struct device_region *region)
{
	const uint64_t total = atomic_fetch_add(&handles->registered_bytes, length) + length;
	struct fault_region *created = total <= limit ? malloc(sizeof(*created)) : NULL;
	const int result =
		created ? handles->inner->ops->register_memory(handles->inner, address, length,
							       writable, &created->inner)
			: -ENOMEM;

	if (result < 0) {
		atomic_fetch_sub(&handles->registered_bytes, length);
		free(created);
		return result;
	}
	created->length = length;
	*region = (struct device_region){ created, created->inner.key };
	return 0;
}

void fault_region_destroy(struct fault_handles *handles, const struct device_region *region)
{
	struct fault_region *created = region->handle;

	handles->inner->ops->deregister_memory(handles->inner, &created->inner);
	atomic_fetch_sub(&handles->registered_bytes, created->length);
	free(created);
}

struct device_region fault_region_inner(const struct device_region *region)
{
	const struct fault_region *created = region->handle;

	return created ? created->inner : *region;
}
