/* The records for the peers and groups that the application names. */
#ifndef UDGRAM_PEER_NAMES_H
#define UDGRAM_PEER_NAMES_H

#include "transport/peer/peers.h"

/* Each finds the record if there is one, and otherwise makes it. None starts a search. */
int peers_add_named(struct peers *peers, const char *text, udg_peer_id *id,
		    struct udg_error *error);
int peers_add_group(struct peers *peers, const char *text, bool hears_self, struct peer **peer,
		    struct udg_error *error);
int peers_add_raw(struct peers *peers, const struct route *route, struct peer **peer,
		  struct udg_error *error);

#endif
