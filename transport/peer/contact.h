/*
 * Keeping in touch with a peer. UD says nothing when a QP has gone, so we ask.
 *
 *   HEARD --send--> RESOLVING --answer--> READY <--answer-- SILENT
 *                    |     ^                |                  ^
 *              time out   send              +----time out------+
 *                    v     |
 *                  UNREACHABLE
 *
 * Seeking is the same in every state: greet by every path, again at growing intervals, and search
 * afresh now and then. Time counts against the peer only while a question of ours is really out.
 */
#ifndef UDGRAM_PEER_CONTACT_H
#define UDGRAM_PEER_CONTACT_H

#include "transport/peer/peers.h"

/* The application has named it. */
void contact_name(struct peers *peers, struct peer *peer);

/* Starts to wait for an answer, and asks for one by each path that it has. */
void contact_seek(struct peers *peers, struct peer *peer);

/* The same, but the asking starts only after `delay_ms`. */
void contact_seek_later(struct peers *peers, struct peer *peer, uint32_t delay_ms);

void contact_begin_use(struct peers *peers, struct peer *peer);

/* A message is being sent to it, so it has to show that it is there. */
static inline void contact_note_use(struct peers *peers, struct peer *peer)
{
	if (unlikely(!peer->in_use))
		contact_begin_use(peers, peer);
}

/* It has acknowledged our data, which is as good as an answer. */
static inline void contact_acknowledged(struct peer *peer)
{
	peer->clocks.waited_ms = 0;
	peer->confirmed = true;
	if (peer->path) {
		peer->path->waited_ms = 0;
		peer->path->strikes = 0;
	}
}

/* Its acknowledgements have stopped. Its path may be dead, or too narrow for our packets. */
void contact_suspect(struct peers *peers, struct peer *peer);

/* It has answered our greeting over `path` or, if it is mute, the path has its address handle. */
void contact_answered(struct peers *peers, struct peer *peer, struct path *path);

/* peer_merge(), with the event that it may call for. */
void contact_merge(struct peers *peers, struct peer *from, struct peer *to);

/* ---- For the rounds --------------------------------------------------------------------- */

/* A peer in use has its standby paths and its MTU checked this often. */
#define CONTACT_SURVEY_MS 400u

/* How long a peer in use may go unheard before we ask. */
uint32_t contact_check_ms(const struct peers *peers, const struct peer *peer);

/* Starts its clocks, and sends nothing. */
void contact_begin_seeking(struct peer *peer);

/* It has answered by a path that can carry messages; it has stopped answering; it never has. */
void contact_found(struct peers *peers, struct peer *peer);
void contact_fall_silent(struct peers *peers, struct peer *peer);
void contact_give_up(struct peers *peers, struct peer *peer);

#endif
