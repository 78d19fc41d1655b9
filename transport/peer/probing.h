/* Keeps each path's MTU true: when to probe, and what the answers mean. watchdog/pmtu.c decides. */
#ifndef UDGRAM_PEER_PROBING_H
#define UDGRAM_PEER_PROBING_H

#include "transport/peer/peers.h"

/* Checks that the largest packet lately sent by the path in use still passes. */
void probing_verify(struct peers *peers, struct peer *peer);

/* Looks for a larger MTU, if the path could have one and it is time to. */
void probing_raise(struct peers *peers, struct peer *peer, struct path *path);

/* Its part of a round, for a path that has a probe out. */
void probing_run_round(struct peers *peers, struct peer *peer, struct path *path);

/* The probe, or a packet as large, has reached the peer. */
void probing_passed(struct peers *peers, struct peer *peer, struct path *path);

#endif
