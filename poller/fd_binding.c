#include "poller/fd_binding.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "poller/time_ns.h"

static int open_descriptors(struct fd_binding *binding)
{
	int result = epoll_set_open(&binding->set, EPOLLIN);

	if (result < 0)
		return result;
	binding->awake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (binding->awake_fd < 0)
		return -errno;
	binding->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (binding->timer_fd < 0)
		return -errno;
	result = epoll_set_add(&binding->set, binding->awake_fd);
	return result < 0 ? result : epoll_set_add(&binding->set, binding->timer_fd);
}

int fd_binding_create(struct fd_binding **binding)
{
	struct fd_binding *created = malloc(sizeof(*created));
	int result;

	if (!created)
		return -ENOMEM;
	*created =
		(struct fd_binding){ .awake_fd = -1, .timer_fd = -1, .deadline_ns = POLLER_NEVER };
	result = open_descriptors(created);
	if (result < 0) {
		fd_binding_destroy(created);
		return result;
	}
	*binding = created;
	return 0;
}

void fd_binding_destroy(struct fd_binding *binding)
{
	if (!binding)
		return;
	epoll_set_close(&binding->set);
	if (binding->awake_fd >= 0)
		close(binding->awake_fd);
	if (binding->timer_fd >= 0)
		close(binding->timer_fd);
	free(binding);
}

void fd_binding_wake(struct fd_binding *binding)
{
	if (!binding->awake)
		(void)eventfd_write(binding->awake_fd, 1);
	binding->awake = true;
}

void fd_binding_sleep(struct fd_binding *binding, uint64_t deadline_ns)
{
	struct itimerspec timer = { 0 };
	eventfd_t count;

	if (binding->awake)
		(void)eventfd_read(binding->awake_fd, &count);
	binding->awake = false;
	if (deadline_ns == binding->deadline_ns)
		return;
	/* Setting the timer also forgets that it expired. A time of zero would stop it. */
	if (deadline_ns != POLLER_NEVER)
		timer.it_value = timespec_from_ns(deadline_ns ? deadline_ns : 1);
	(void)timerfd_settime(binding->timer_fd, TFD_TIMER_ABSTIME, &timer, NULL);
	binding->deadline_ns = deadline_ns;
}
