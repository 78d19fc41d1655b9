/*
 * Which of this host's addresses a packet came to, so that replies can come from it. A socket with
 * a wildcard bind would otherwise answer from the route's address, which NAT and stateful firewalls
 * drop. As on InfiniBand, the source_path_bits of a packet's source say which one it was.
 */
#ifndef UDGRAM_DEVICE_UDP_LOCALS_H
#define UDGRAM_DEVICE_UDP_LOCALS_H

#include <stdatomic.h>

#include "transport/support/netaddr.h"

#define UDP_LOCALS_MAX 64u

/* The loop's thread appends, and any thread may read. They count from 1. */
struct udp_locals {
	_Atomic uint32_t count;
	union netaddr addresses[UDP_LOCALS_MAX];
};

/* Has the socket say where each packet came to. */
void udp_locals_ask(int fd, int family);

/* The number of the address in a control message, or zero to leave the choice to the route. */
uint8_t udp_locals_note(struct udp_locals *locals, const struct cmsghdr *header);

/* NULL for zero. */
const union netaddr *udp_locals_at(const struct udp_locals *locals, uint8_t number);

/* Appends the control message that sends from `source`. The message's buffer has room for it. */
void udp_locals_send_from(struct msghdr *message, const union netaddr *source);

#endif
