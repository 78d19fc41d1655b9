/* libibverbs: devices, their tables and events, and the objects that hold no queue. */
#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "tests/verbs/mock/internal.h"

struct async_item {
	struct list link;
	struct ibv_async_event event;
};

struct mock_ah {
	struct ibv_ah ah;
	struct ibv_ah_attr attr;
};

static int unacknowledged_events;

static struct mock_context *context_of(struct ibv_context *context)
{
	return container_of(context, struct mock_context, extended.context);
}

struct mock_device *mock_device_of(const struct ibv_context *context)
{
	return container_of(context->device, struct mock_device, device);
}

void mock_adopt(struct ibv_context *context, int children)
{
	MOCK_LOCKED;

	context_of(context)->children += children;
}

struct ibv_device **(ibv_get_device_list)(int *num_devices)
{
	struct ibv_device **list;

	if (mock_fails())
		return NULL;
	list = mock_new(sizeof(struct ibv_device * [MOCK_DEVICE_COUNT + 1]));
	*num_devices = 0;
	for (size_t i = 0; i < MOCK_DEVICE_COUNT; i++)
		if (!mock.devices[i].is_absent)
			list[(*num_devices)++] = &mock.devices[i].device;
	return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
	mock_delete(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
	return device->name;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct mock_context *made;

	mock_control_verb(__func__);
	errno = container_of(device, struct mock_device, device)->open_error;
	if (errno || mock_fails())
		return NULL;
	made = mock_new(sizeof(*made));
	mock_queue_init(&made->events);
	made->extended.sz = sizeof(made->extended);
	made->extended.context.abi_compat = __VERBS_ABI_IS_EXTENDED;
	made->extended.context.device = device;
	made->extended.context.async_fd = made->events.fd;
	mock_set_provider(&made->extended);
	return &made->extended.context;
}

int ibv_close_device(struct ibv_context *context)
{
	struct mock_context *made = context_of(context);

	mock_control_verb(__func__);
	mock_require(made->children == 0, "a context was closed before its objects");
	mock_forget_async_events(context, NULL);
	close(made->events.fd);
	mock_delete(made);
	return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
	mock_control_verb(__func__);
	if (mock_fails())
		return mock_error(errno);
	*device_attr = mock_device_of(context)->attr;
	return 0;
}

int(ibv_query_port)(struct ibv_context *context, uint8_t port_num,
		    struct _compat_ibv_port_attr *port_attr)
{
	mock_control_verb(__func__);
	if (mock.is_removed)
		return mock_error(EIO);
	if (mock_fails())
		return mock_error(errno);
	memcpy(port_attr, &mock_device_of(context)->ports[port_num - 1].attr,
	       sizeof(struct ibv_port_attr));
	return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
		      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
	mock_control_verb(__func__);
	(void)flags;
	if (mock_fails())
		return errno;
	if (gid_index >= MOCK_TABLE_SIZE)
		return EINVAL;
	memcpy(entry, &mock_device_of(context)->ports[port_num - 1].gids[gid_index], entry_size);
	return entry->port_num ? 0 : ENODATA;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
			     size_t max_entries, uint32_t flags, size_t entry_size)
{
	const struct mock_device *device = mock_device_of(context);
	size_t count = 0;

	mock_control_verb(__func__);
	(void)flags;
	if (mock_fails())
		return -errno;
	for (size_t port = 0; port < device->attr.phys_port_cnt; port++) {
		for (size_t i = 0; i < MOCK_TABLE_SIZE; i++) {
			if (!device->ports[port].gids[i].port_num)
				continue;
			if (count == max_entries)
				return -EINVAL;
			memcpy(&entries[count++], &device->ports[port].gids[i], entry_size);
		}
	}
	return (ssize_t)count;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
	mock_control_verb(__func__);
	if (mock_fails())
		return -1;
	mock_require(index < MOCK_TABLE_SIZE, "a P_Key index is beyond the table");
	*pkey = htobe16(mock_device_of(context)->ports[port_num - 1].pkeys[index]);
	return 0;
}

void mock_async_event(struct ibv_context *context, struct ibv_async_event event)
{
	MOCK_LOCKED;
	struct async_item *item = mock_new(sizeof(*item));

	item->event = event;
	mock_queue_push(&context_of(context)->events, &item->link);
}

/* As the kernel does when their object is destroyed. NULL stands for every object. */
void mock_forget_async_events(struct ibv_context *context, const void *element)
{
	MOCK_LOCKED;
	struct mock_queue *events = &context_of(context)->events;

	mock_require(!unacknowledged_events, "an async event was not acknowledged");
	unacknowledged_events = 0;
	list_for_each_safe(node, &events->items) {
		struct async_item *item = container_of(node, struct async_item, link);

		if (!element || item->event.element.qp == element) {
			mock_queue_remove(events, node);
			mock_delete(item);
		}
	}
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	MOCK_LOCKED;
	struct list *node;

	if (mock.is_removed) {
		eventfd_write(context->async_fd, 1); /* it stays ready for good */
		errno = EIO;
		return -1;
	}
	node = mock_queue_pop(&context_of(context)->events);
	if (!node)
		return -1;
	*event = container_of(node, struct async_item, link)->event;
	mock_delete(node);
	unacknowledged_events++;
	return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
	MOCK_LOCKED;

	(void)event;
	unacknowledged_events--;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *pd;

	mock_control_verb(__func__);
	if (mock_fails())
		return NULL;
	pd = mock_new(sizeof(*pd));
	pd->context = context;
	mock_adopt(context, 1);
	return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	mock_control_verb(__func__);
	mock_adopt(pd->context, -1);
	mock_delete(pd);
	return 0;
}

struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	struct ibv_mr *mr;

	mock_control_verb(__func__);
	mock_require(!(access & ~IBV_ACCESS_LOCAL_WRITE), "memory was opened to remote access");
	if (mock_fails())
		return NULL;
	mr = mock_new(sizeof(*mr));
	*mr = (struct ibv_mr){ .context = pd->context, .addr = addr, .length = length, .lkey = 77 };
	mock_adopt(pd->context, 1);
	return mr;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	mock_control_verb(__func__);
	mock_adopt(mr->context, -1);
	mock_delete(mr);
	return 0;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	const struct mock_port *port = &mock_device_of(pd->context)->ports[attr->port_num - 1];
	const bool is_roce = port->attr.link_layer == IBV_LINK_LAYER_ETHERNET;
	const bool needs_grh = is_roce || (port->attr.flags & IBV_QPF_GRH_REQUIRED);
	struct mock_ah *made;

	mock_control_verb(__func__);
	if (mock_fails())
		return NULL;
	if ((needs_grh && !attr->is_global) || (!is_roce && !attr->dlid) ||
	    (attr->is_global && !port->gids[attr->grh.sgid_index].port_num)) {
		errno = EINVAL;
		return NULL;
	}
	made = mock_new(sizeof(*made));
	made->ah.context = pd->context;
	made->attr = *attr;
	mock.handles++;
	mock_adopt(pd->context, 1);
	return &made->ah;
}

struct ibv_ah_attr mock_ah_attr(const void *handle)
{
	return ((const struct mock_ah *)handle)->attr;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
	mock_control_verb(__func__);
	mock.handles--;
	mock_adopt(ah->context, -1);
	mock_delete(ah);
	return 0;
}
