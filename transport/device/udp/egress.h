/* Asks the kernel's routing table which interface a packet would leave by. */
#ifndef UDGRAM_DEVICE_UDP_EGRESS_H
#define UDGRAM_DEVICE_UDP_EGRESS_H

#include "transport/support/netaddr.h"

/*
 * BLOCKING. Returns the interface's index, or zero if the kernel will not say. For an address of
 * this host it is the one that holds the address. It fails only for lack of a descriptor.
 */
int udp_egress_interface(const union netaddr *from, const union netaddr *to);

#endif
