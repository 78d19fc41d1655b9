/*
 * Keeping in touch with a peer. UD says nothing when a QP has gone, so we ask.
 *
 *   HEARD --send--> RESOLVING --answer--> READY <--answer-- SILENT
 *                    |     ^                |                  ^
 *              time out   send              +----time out------+
 *                    v     |
 *                  UNREACHABLE
 *
 * Asking is the same in every state: greet, greet again at growing intervals, search afresh now
 * and then. Only intervals in which our greeting really left count against the peer.
 */
#ifndef UDGRAM_PEER_CONTACT_H
#define UDGRAM_PEER_CONTACT_H

#include "transport/peer/search.h"

/* The application has named it. */
void contact_name(struct peers *peers, struct peer *peer);

/* Starts asking, or starts again, with a search. */
void contact_seek(struct peers *peers, struct peer *peer, enum search_start start);

/* Greets it over the path that it has, unless we are asking already. */
void contact_greet(struct peers *peers, struct peer *peer);

void contact_begin_use(struct peers *peers, struct peer *peer);

/* A message is being sent to it, so it has to show that it is there. */
static inline void contact_note_use(struct peers *peers, struct peer *peer)
{
	if (unlikely(!peer->in_use))
		contact_begin_use(peers, peer);
}

/* It has acknowledged our data, which is as good as an answer. */
void contact_acknowledged(struct peer *peer);

/* It has greeted us or answered us, and its limits are known. */
void contact_greeted(struct peers *peers, struct peer *peer);

/* It has answered our greeting. */
void contact_answered(struct peers *peers, struct peer *peer);

/* peer_merge(), with the event that it may call for. */
void contact_merge(struct peers *peers, struct peer *from, struct peer *to);

void contact_path_found(struct peers *peers, struct peer *peer, struct ah *path,
			const struct fabric_address *address);
void contact_search_failed(struct peers *peers, struct peer *peer, int error, const char *why);

void contact_run_timers(struct peers *peers);

/* We have moved on the fabric, or it has changed: find every peer again, and tell each so. */
void contact_announce(struct peers *peers, bool paths_stale);

/* The device has gone, and every path with it. */
void contact_drop_paths(struct peers *peers);

void contact_post_event(struct peers *peers, const struct peer *peer, enum udg_event_type type,
			int error, const char *what, const char *why);

#endif
