#include "transport/memory/reg_chunk.h"

static void reg_chunk_register(struct reg_chunk *chunk)
{
	struct device *device = chunk->domain->device;

	if (atomic_load(&chunk->cancelled))
		return;
	chunk->error = device->ops->register_memory(device, chunk->address, chunk->length, false,
						    &chunk->handle);
	chunk->registered = chunk->error == 0;
}

static void reg_chunk_deregister(struct reg_chunk *chunk)
{
	struct device *device = chunk->domain->device;

	if (chunk->registered)
		device->ops->deregister_memory(device, &chunk->handle);
	chunk->registered = false;
}

void reg_batch_run(struct job *job)
{
	struct reg_batch *batch = container_of(job, struct reg_batch, job);

	list_for_each(node, &batch->leaving)
		reg_chunk_deregister(reg_chunk_of(node));
	list_for_each(node, &batch->arriving)
		reg_chunk_register(reg_chunk_of(node));
}
