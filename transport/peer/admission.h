/*
 * Who may send messages over udp to an endpoint that has an RDMA port. Before it listened on udp,
 * only the fabric could reach it, and by default it admits little more: a path that comes from a
 * name that the application gave, one that leaves by the RDMA port's own interface, and one over
 * which the peer has shown its pass. A peer is given its pass over verbs, or at its name.
 */
#ifndef UDGRAM_PEER_ADMISSION_H
#define UDGRAM_PEER_ADMISSION_H

#include "transport/peer/peers.h"

/* Whether what comes over this rail has to be admitted path by path. */
static inline bool admission_guards(const struct peers *peers, const struct rail *rail)
{
	return peers->config.udp_policy != UDP_ADMITS_ALL && rail_is_udp(rail);
}

/* Why we take no messages over this path, or WIRE_REFUSAL_NONE. */
enum wire_refusal admission_refusal(const struct peers *peers, const struct peer *peer,
				    const struct path *path);

/* Whether it may carry messages, both ways, once it is proven. */
static inline bool admission_allows(const struct peers *peers, const struct peer *peer,
				    const struct path *path)
{
	return !path->refusal && admission_refusal(peers, peer, path) == WIRE_REFUSAL_NONE;
}

/* Whether a greeting over this path may carry the peer's pass. */
bool admission_gives_pass(const struct peer *peer, const struct path *path);

/* Anyone can answer an echo in a peer's name, so its pass goes only where we know that it is. */
bool admission_shows_pass(const struct peer *peer, const struct path *path);

/* Counts a refused packet and, once for each peer, says what would admit it. */
void admission_refuse(struct peers *peers, struct peer *peer, enum wire_refusal refusal);

/* `is_ours` tells our refusal from the peer's. */
const char *admission_text(enum wire_refusal refusal, bool is_ours);

#endif
