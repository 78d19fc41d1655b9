/* Working out who sent a packet, and handling the greetings by which peers come to know. */
#ifndef UDGRAM_PEER_GREETING_H
#define UDGRAM_PEER_GREETING_H

#include "transport/peer/peers.h"

/*
 * The record for a packet's sender, made if need be; NULL if there is no room. Its incarnation
 * differs from the packet's while a restart is suspected and not yet confirmed.
 */
struct peer *peers_identify(struct peers *peers, const struct wire_packet *packet,
			    const struct fabric_address *source);
struct peer *peers_identify_raw(struct peers *peers, const struct fabric_address *source);

/* Takes a HELLO or a HELLO_REPLY. */
void peers_take_greeting(struct peers *peers, const struct wire_packet *packet,
			 const struct fabric_address *source);

#endif
