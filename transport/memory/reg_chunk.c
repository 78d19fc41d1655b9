#include "transport/memory/reg_chunk.h"

void reg_chunk_register(struct reg_chunk *chunk)
{
	struct device *device = chunk->domain->device;

	pthread_mutex_lock(&chunk->lock);
	if (!chunk->cancelled) {
		chunk->error = device->ops->register_memory(device, chunk->address, chunk->length,
							    false, &chunk->handle);
		chunk->registered = chunk->error == 0;
	}
	pthread_mutex_unlock(&chunk->lock);
}

void reg_chunk_deregister(struct reg_chunk *chunk)
{
	struct device *device = chunk->domain->device;

	if (chunk->registered)
		device->ops->deregister_memory(device, &chunk->handle);
	chunk->registered = false;
}

void reg_chunk_cancel(struct reg_chunk *chunk)
{
	pthread_mutex_lock(&chunk->lock);
	chunk->cancelled = true;
	pthread_mutex_unlock(&chunk->lock);
}

void reg_batch_run(struct job *job)
{
	struct reg_batch *batch = container_of(job, struct reg_batch, job);

	list_for_each(node, &batch->leaving)
		reg_chunk_deregister(reg_chunk_of(node));
	list_for_each(node, &batch->arriving)
		reg_chunk_register(reg_chunk_of(node));
}
