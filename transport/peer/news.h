/* What a rail's notices mean for the peers. */
#ifndef UDGRAM_PEER_NEWS_H
#define UDGRAM_PEER_NEWS_H

#include "transport/peer/peers.h"

void peers_take_notice(struct peers *peers, struct rail *rail, const struct rail_notice *notice);

#endif
