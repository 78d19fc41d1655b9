/*
 * Multicast membership: a socket for each group, bound to the group's address so that it hears
 * nothing else. Packets to a group leave by the unicast socket, so members see who sent them.
 */
#ifndef UDGRAM_DEVICE_UDP_GROUPS_H
#define UDGRAM_DEVICE_UDP_GROUPS_H

#include "transport/device/udp/receiver.h"
#include "transport/device/udp/socket.h"

struct udp_groups {
	struct list members;
	int epoll_fd; /* readable while any group is; -1 until the first join */
	uint64_t next_look_ns;
};

void udp_groups_init(struct udp_groups *groups);
/* Leaves them all. Harmless if repeated. */
void udp_groups_fini(struct udp_groups *groups);

/* `depth` is the number of packets to have room for. */
int udp_groups_join(struct udp_groups *groups, const struct udp_site *site, int unicast_fd,
		    const union netaddr *address, uint64_t token, uint32_t depth);
void udp_groups_leave(struct udp_groups *groups, uint64_t token);

/* While the groups are quiet, most calls from a busy loop return without a system call. */
uint32_t udp_groups_read(struct udp_groups *groups, struct udp_receiver *receiver,
			 struct rx_train *trains, uint32_t max);

static inline void udp_groups_look_next_time(struct udp_groups *groups)
{
	groups->next_look_ns = 0;
}

#endif
