#include "transport/endpoint/holds.h"

#include "transport/endpoint/endpoint.h"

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

int udg_buffer_hold(struct udg_endpoint *endpoint, struct udg_buffer *buffer)
{
	const int result = endpoint_check_open(endpoint);

	if (result < 0)
		return result;
	if (!buffer || (!buffer->holds && !endpoint->in_turn))
		return endpoint_fail(endpoint, -EINVAL,
				     "a buffer can first be held only from its message's callback");
	if (!buffer->holds) {
		if (endpoint->holds.count == endpoint->holds.limit)
			return endpoint_fail(endpoint, -ENOBUFS,
					     "%u buffers are held already; release one, copy the "
					     "message, or raise max_held",
					     endpoint->holds.limit);
		if (!rx_memory_can_spare(&endpoint->messages.demux.pool, buffer))
			return endpoint_fail(endpoint, -ENOBUFS,
					     "the receive pool cannot spare this message; release "
					     "one, copy it, or raise receive_pool_bytes");
		buffer_get(buffer);
		if (domain_of_buffer(buffer))
			domain_get(domain_of_buffer(buffer));
		list_append(&endpoint->holds.buffers, &buffer->held);
		endpoint->holds.count++;
	}
	buffer->holds++;
	return 0;
}

int udg_buffer_release(struct udg_endpoint *endpoint, struct udg_buffer *buffer)
{
	const int result = endpoint_check_owner(endpoint);

	if (result < 0)
		return result;
	/* Look for it, and do not read it: released once too often, it may be freed memory. */
	list_for_each(node, &endpoint->holds.buffers) {
		if (container_of(node, struct udg_buffer, held) != buffer)
			continue;
		if (--buffer->holds == 0)
			let_go(&endpoint->holds, buffer);
		return 0;
	}
	return endpoint_fail(endpoint, -EINVAL, "that buffer is not held; release each hold once");
}
