#include "tests/mlx5/adapter/events.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct event {
	struct event *next;
	const struct object *object;
	uint32_t *reported;
	/* A completion event is the first field alone. */
	struct ib_uverbs_async_event_desc description;
	size_t size;
};

struct queue {
	const struct context *context;
	int fd, model_fd; /* the second is -1 after a hang-up */
	bool inherited;
	struct event *first, **end;
};

static struct queue *_Atomic queues[MAX_DESCRIPTORS];
static int fd_limit;

bool events_own(int fd)
{
	return fd >= 0 && fd < MAX_DESCRIPTORS && queues[fd];
}

int events_open(const struct context *context)
{
	struct queue *queue;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return -1;
	queue = ends[0] < MAX_DESCRIPTORS ? malloc(sizeof(*queue)) : NULL;
	if (!queue) {
		close(ends[0]);
		close(ends[1]);
		errno = EMFILE;
		return -1;
	}
	*queue = (struct queue){
		.context = context, .fd = ends[0], .model_fd = ends[1], .end = &queue->first
	};
	queues[queue->fd] = queue;
	if (queue->fd >= fd_limit)
		fd_limit = queue->fd + 1;
	return queue->fd;
}

static void unlink_event(struct queue *queue, struct event **link)
{
	struct event *event = *link;

	*link = event->next;
	if (!*link)
		queue->end = link;
	free(event);
}

static void hang_up(struct queue *queue)
{
	if (queue->model_fd >= 0)
		close(queue->model_fd);
	queue->model_fd = -1;
	queue->context = NULL;
}

void events_close(int fd)
{
	struct queue *queue = atomic_exchange(&queues[fd], NULL);

	while (queue->first)
		unlink_event(queue, &queue->first);
	hang_up(queue);
	free(queue);
}

/* Leaves the socket with one byte if there is an event, and otherwise with none. */
static void update_socket(const struct queue *queue)
{
	char byte = 0;

	if (queue->model_fd < 0)
		return;
	if (!queue->first)
		recv(queue->fd, &byte, 1, MSG_DONTWAIT);
	else if (recv(queue->fd, &byte, 1, MSG_DONTWAIT | MSG_PEEK) < 1)
		send(queue->model_fd, &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void post(int fd, struct event event)
{
	struct queue *queue = events_own(fd) ? queues[fd] : NULL;

	if (!queue)
		return;
	*queue->end = malloc(sizeof(event));
	if (!*queue->end)
		return; /* the kernel, too, drops an event for which it has no memory */
	**queue->end = event;
	queue->end = &(*queue->end)->next;
	update_socket(queue);
}

void events_post_async(struct object *object, enum ibv_event_type type)
{
	post(object->context->async_fd,
	     (struct event){ .object = object,
			     .reported = &object->events_reported,
			     .description = { .element = object->user_handle, .event_type = type },
			     .size = sizeof(struct ib_uverbs_async_event_desc) });
}

void events_post_port(struct context *context, enum ibv_event_type type, uint32_t port)
{
	post(context->async_fd,
	     (struct event){ .description = { .element = port, .event_type = type },
			     .size = sizeof(struct ib_uverbs_async_event_desc) });
}

void events_post_completion(struct cq *cq)
{
	post(cq->channel_fd, (struct event){ .object = &cq->object,
					     .reported = &cq->notifications_reported,
					     .description.element = cq->object.user_handle,
					     .size = sizeof(struct ib_uverbs_comp_event_desc) });
}

static void forget_in(int fd, const struct object *object)
{
	struct queue *queue = events_own(fd) ? queues[fd] : NULL;

	if (!queue || !queue->first)
		return;
	for (struct event **link = &queue->first; *link;)
		if ((*link)->object == object)
			unlink_event(queue, link);
		else
			link = &(*link)->next;
	update_socket(queue);
}

void events_forget(const struct object *object)
{
	forget_in(object->context->async_fd, object);
	if (object->kind == OBJECT_CQ)
		forget_in(((const struct cq *)object)->channel_fd, object);
}

void events_hang_up(const struct context *context)
{
	for (int fd = 0; fd < fd_limit; fd++)
		if (queues[fd] && queues[fd]->context == context)
			hang_up(queues[fd]);
}

void events_disown(void)
{
	for (int fd = 0; fd < fd_limit; fd++)
		if (queues[fd]) {
			hang_up(queues[fd]);
			queues[fd]->inherited = true;
		}
}

bool events_wait(int fd)
{
	char byte;

	if (queues[fd]->inherited) {
		errno = EACCES;
		return false;
	}
	return recv(fd, &byte, 1, MSG_PEEK) >= 0;
}

ssize_t events_take(int fd, void *buffer, size_t size)
{
	struct queue *queue = queues[fd];
	const struct event *event = queue ? queue->first : NULL;

	if (!event) {
		errno = queue ? EIO : EBADF;
		return queue && queue->model_fd >= 0 ? 0 : -1;
	}
	if (size < event->size) {
		errno = EINVAL;
		return -1;
	}
	size = event->size;
	memcpy(buffer, &event->description, size);
	if (event->reported)
		++*event->reported;
	unlink_event(queue, &queue->first);
	update_socket(queue);
	return (ssize_t)size;
}
