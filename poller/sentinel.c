#include "poller/sentinel.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "poller/thread.h"

static void *keep_watch(void *argument)
{
	struct sentinel *sentinel = argument;
	struct epoll_event event;

	(void)pthread_setname_np(pthread_self(), "udgram-sentinel");
	for (;;) {
		/* Even with every signal blocked, SIGSTOP and SIGCONT interrupt the wait. */
		const ssize_t count =
			TEMP_FAILURE_RETRY(epoll_wait(sentinel->set.fd, &event, 1, -1));

		if (count < 0 || event.data.u32 == 0)
			return NULL;
		atomic_store(&sentinel->alerted, true);
	}
}

static bool start(struct sentinel *sentinel)
{
	if (epoll_set_open(&sentinel->set, EPOLLIN | EPOLLONESHOT) < 0)
		return false;
	sentinel->stop_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (sentinel->stop_fd < 0 || epoll_set_add(&sentinel->set, sentinel->stop_fd) < 0)
		return false;
	return thread_start(&sentinel->thread, keep_watch, sentinel) == 0;
}

struct sentinel *sentinel_create(void)
{
	struct sentinel *sentinel = malloc(sizeof(*sentinel));

	if (!sentinel)
		return NULL;
	/* Raised at first, so that the first turn does not depend on the thread having run. */
	atomic_init(&sentinel->alerted, true);
	sentinel->stop_fd = -1;
	if (!start(sentinel)) {
		sentinel_abandon(sentinel);
		return NULL;
	}
	return sentinel;
}

void sentinel_destroy(struct sentinel *sentinel)
{
	if (!sentinel)
		return;
	(void)eventfd_write(sentinel->stop_fd, 1);
	pthread_join(sentinel->thread, NULL);
	sentinel_abandon(sentinel);
}

void sentinel_abandon(struct sentinel *sentinel)
{
	if (!sentinel)
		return;
	epoll_set_close(&sentinel->set);
	if (sentinel->stop_fd >= 0)
		close(sentinel->stop_fd);
	free(sentinel);
}

void sentinel_resume(struct sentinel *sentinel)
{
	atomic_store(&sentinel->alerted, false);
	for (enum poller_source source = 0; source < POLLER_SOURCES_MAX; source++)
		epoll_set_rearm(&sentinel->set, source);
}
