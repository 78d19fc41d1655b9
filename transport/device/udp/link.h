/*
 * Whether the interface that holds a socket's address can pass packets. It stands in for the state
 * of an RDMA port. The kernel announces each change, so nothing is asked while all is quiet.
 */
#ifndef UDGRAM_DEVICE_UDP_LINK_H
#define UDGRAM_DEVICE_UDP_LINK_H

#include "transport/support/netaddr.h"

struct udp_link {
	int fd; /* readable when any link or address has changed; -1 if nothing is watched */
	union netaddr address;
	uint32_t interface; /* the one that last had the address */
	bool is_up;
};

/* Starts to watch. The link counts as up until the first update, and for good if this fails. */
int udp_link_watch(struct udp_link *link, const union netaddr *address);
void udp_link_fini(struct udp_link *link);

/* Takes the kernel's announcements. Returns whether `is_up` or `interface` has changed. */
bool udp_link_update(struct udp_link *link);

#endif
