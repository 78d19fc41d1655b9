#include "transport/endpoint/holds.h"

void holds_init(struct holds *holds)
{
	list_init(&holds->buffers);
}

/* All the holds on one buffer share one reference to it, and one to the arena that it is in. */
static void let_go(struct holds *holds, struct udg_buffer *buffer)
{
	struct domain *domain = domain_of_buffer(buffer);

	buffer->holds = 0;
	list_remove(&buffer->held);
	holds->count--;
	buffer_put(buffer);
	if (domain)
		domain_put(domain);
}

void holds_fini(struct holds *holds)
{
	while (!list_is_empty(&holds->buffers))
		let_go(holds, container_of(holds->buffers.next, struct udg_buffer, held));
}

void holds_add(struct holds *holds, struct udg_buffer *buffer)
{
	struct domain *domain = domain_of_buffer(buffer);

	if (buffer->holds++)
		return;
	buffer_get(buffer);
	if (domain)
		domain_get(domain);
	list_append(&holds->buffers, &buffer->held);
	holds->count++;
}

/* It looks for the buffer before reading it: released once too often, it may be freed memory. */
bool holds_release(struct holds *holds, struct udg_buffer *buffer)
{
	list_for_each(node, &holds->buffers) {
		if (container_of(node, struct udg_buffer, held) != buffer)
			continue;
		if (--buffer->holds == 0)
			let_go(holds, buffer);
		return true;
	}
	return false;
}
