/*
 * Finding a path to a peer: look its host up, resolve the address on the fabric, make an address
 * handle. Each stage runs in the background. The old path, if any, is used until the new is ready.
 */
#ifndef UDGRAM_PEER_SEARCH_H
#define UDGRAM_PEER_SEARCH_H

#include "transport/peer/peers.h"

enum search_start {
	SEARCH_FROM_HOST,    /* if it has a host name, which may have moved */
	SEARCH_FROM_ADDRESS, /* if it has an address */
	SEARCH_FROM_SOURCE   /* if we know where on the fabric it is */
};

/* Replaces any search under way. It ends in contact_path_found() or contact_search_failed(). */
void search_start(struct peers *peers, struct peer *peer, enum search_start start);

/* For a group, this also leaves it. */
void search_cancel(struct peers *peers, struct peer *peer);

/* Takes a DEVICE_EVENT_RESOLVED. */
void search_resolved(struct peers *peers, const struct rail_notice *event);
void search_ah_created(struct peers *peers, const struct rail_notice *notice);

#endif
