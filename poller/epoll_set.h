/* An epoll instance with at most one descriptor for each poller source. */
#ifndef UDGRAM_POLLER_EPOLL_SET_H
#define UDGRAM_POLLER_EPOLL_SET_H

#include "poller/source.h"

struct epoll_set {
	int fd;
	uint32_t events; /* what each source is watched for */
	int sources[POLLER_SOURCES_MAX];
};

/* Call epoll_set_close() even if this fails. */
int epoll_set_open(struct epoll_set *set, uint32_t events);

/* Leaves the instance itself alone, since a forked parent may share it. */
void epoll_set_close(const struct epoll_set *set);

/* The source's events carry 1 << source in data.u32. */
int epoll_set_watch(struct epoll_set *set, enum poller_source source, int fd);

/* Watches a source again after EPOLLONESHOT has fired. */
void epoll_set_rearm(const struct epoll_set *set, enum poller_source source);

/* Adds a descriptor that is no source, for good. Its events carry zero. */
int epoll_set_add(const struct epoll_set *set, int fd);

#endif
