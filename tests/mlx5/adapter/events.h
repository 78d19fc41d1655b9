/*
 * The queues behind completion channels and asynchronous events. The program's descriptor is a
 * socket that holds one byte while its queue is not empty, so poll() and O_NONBLOCK work on it.
 */
#ifndef UDGRAM_TESTS_MLX5_ADAPTER_EVENTS_H
#define UDGRAM_TESTS_MLX5_ADAPTER_EVENTS_H

#include <sys/types.h>

#include "tests/mlx5/adapter/objects.h"

/* Returns the program's descriptor, or -1 with errno set. */
int events_open(const struct context *context);
void events_close(int fd);

void events_post_async(struct object *object, enum ibv_event_type type);
void events_post_port(struct context *context, enum ibv_event_type type, uint32_t port);
void events_post_completion(struct cq *cq);

/* As in the kernel, an object's unread events go with it. */
void events_forget(const struct object *object);

/* From now on the context's queues give EIO once they are empty. */
void events_hang_up(const struct context *context);

/* After fork(), the queues are the parent's, and the child must not take their bytes. */
void events_disown(void);

/* These two need no lock. The second blocks as read() would, and fails as it would. */
bool events_own(int fd);
bool events_wait(int fd);

/* Follows events_wait(). Returns 0 if the event has gone meanwhile, or -1 with errno set. */
ssize_t events_take(int fd, void *buffer, size_t size);

#endif
