/*
 * One-shot wake-ups, as a completion channel gives them. A socket enters the epoll set when it is
 * first armed, so the kernel does no wake-up work for a device that is only busy-polled.
 */
#ifndef UDGRAM_DEVICE_UDP_WAKEUP_H
#define UDGRAM_DEVICE_UDP_WAKEUP_H

#include "transport/device/device.h"

struct udp_watch {
	int fd;		/* -1 while it is not in the set */
	uint32_t armed; /* enum wake_flags */
};

struct udp_wakeup {
	int epoll_fd;
	struct udp_watch unicast;
	struct udp_watch groups;
};

int udp_wakeup_init(struct udp_wakeup *wakeup);
void udp_wakeup_fini(struct udp_wakeup *wakeup);

/* Adds `wake_flags` to those that `watch` is armed for. */
int udp_wakeup_arm(struct udp_wakeup *wakeup, struct udp_watch *watch, int fd, uint32_t wake_flags);

/* Takes a descriptor out of the set, before it is closed. Returns the flags it was armed for. */
uint32_t udp_wakeup_forget(struct udp_wakeup *wakeup, struct udp_watch *watch);

/* Returns the wake_flags that fired. The others stay armed. */
uint32_t udp_wakeup_take(struct udp_wakeup *wakeup);

#endif
