#include "poller/epoll_set.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

static int control(const struct epoll_set *set, int operation, int fd, uint32_t tag)
{
	struct epoll_event event = { .events = set->events, .data.u64 = 0 };

	event.data.u32 = tag;
	return epoll_ctl(set->fd, operation, fd, &event) < 0 ? -errno : 0;
}

int epoll_set_open(struct epoll_set *set, uint32_t events)
{
	for (int source = 0; source < POLLER_SOURCES_MAX; source++)
		set->sources[source] = -1;
	set->events = events;
	set->fd = epoll_create1(EPOLL_CLOEXEC);
	return set->fd < 0 ? -errno : 0;
}

void epoll_set_close(const struct epoll_set *set)
{
	if (set->fd >= 0)
		close(set->fd);
}

int epoll_set_watch(struct epoll_set *set, enum poller_source source, int fd)
{
	int result = 0;

	if (set->sources[source] >= 0)
		(void)control(set, EPOLL_CTL_DEL, set->sources[source], 0);
	if (fd >= 0)
		result = control(set, EPOLL_CTL_ADD, fd, 1u << source);
	set->sources[source] = result < 0 ? -1 : fd;
	return result;
}

void epoll_set_rearm(const struct epoll_set *set, enum poller_source source)
{
	if (set->sources[source] >= 0)
		(void)control(set, EPOLL_CTL_MOD, set->sources[source], 1u << source);
}

int epoll_set_add(const struct epoll_set *set, int fd)
{
	return control(set, EPOLL_CTL_ADD, fd, 0);
}
