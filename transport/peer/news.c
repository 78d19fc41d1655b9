#include "transport/peer/news.h"

#include <stdio.h>

#include "transport/peer/asking.h"
#include "transport/peer/contact.h"
#include "transport/peer/control.h"
#include "transport/peer/paths.h"
#include "transport/peer/search.h"

/* Making a handle can mean a neighbour lookup, so those for idle peers are spread out. */
#define PROMPT_IDLE_PEERS 16u
#define IDLE_PEER_GAP_MS 4u

/* ---- Address handles -------------------------------------------------------------------- */

/* A raw peer is known by where it is. Returns the record that is left. */
static struct peer *place_raw_peer(struct peers *peers, struct peer *peer)
{
	const uint64_t key = peers_raw_key(peers, &peer->paths->route.address);
	struct peer *twin = peer_table_find(&peers->table, PEER_KEY_INCARNATION, key);

	if (!twin || twin == peer) {
		peer_table_set_key(&peers->table, peer, PEER_KEY_INCARNATION, key);
		return peer;
	}
	peer_remove_paths(peers, twin);
	contact_merge(peers, peer, twin);
	return twin;
}

static struct path *path_awaiting(const struct peer *peer, uint32_t serial)
{
	struct path *path = peer ? peer->paths : NULL;

	while (path && path->ah_job != serial)
		path = path->next;
	return path;
}

static void take_ah(struct peers *peers, struct peer *peer, struct rail *rail,
		    const struct rail_notice *notice)
{
	struct path *path = path_awaiting(peer, notice->serial);

	if (!path) {
		if (notice->ah)
			rail_retire_ah(rail, notice->ah);
		return;
	}
	path_take_ah(path, notice);
	if (!notice->ah) {
		log_debug(&peers->context->log, LOG_PEER, "no address handle for %s: error %d",
			  peer_text(peer).text, notice->error);
		if (!peer->mtu && !peer->is_sought)
			contact_seek_later(peers, peer, IDLE_PEER_GAP_MS);
	} else if (peer_is_mute(peers, peer)) {
		contact_answered(peers, peer->is_group ? peer : place_raw_peer(peers, peer), path);
	} else {
		log_debug(&peers->context->log, LOG_PEER, "%s has a path to QPN 0x%x on %s",
			  peer_text(peer).text, path->route.address.qpn,
			  rail_device(rail)->identity.name);
		/* What went by the old handle may have gone nowhere. */
		control_owe(peers, peer, path,
			    (path->nonce ? PATH_OWES_HELLO : 0) |
				    (path->repeats ? PATH_OWES_REPLY : 0));
		peer_choose_path(peers, peer);
	}
}

static void drop_ahs(struct peers *peers, struct rail *rail)
{
	peer_table_for_each(peer, &peers->table) {
		rail_cancel(rail, peer->id);
		search_forget_rail(peer, rail);
		peer_for_each_path(path, peer)
			if (path->rail == rail)
				path_drop_ah(path);
		peer_choose_path(peers, peer);
	}
}

/* ---- Moves ------------------------------------------------------------------------------ */

/* Raw peers and groups cannot be told anything, but a group may have to be joined again. */
static void follow_with_mute_peer(struct peers *peers, struct peer *peer)
{
	if (peer->state == UDG_PEER_READY && peer->address.any.sa_family == AF_UNSPEC)
		contact_seek(peers, peer);
	else
		contact_seek_later(peers, peer, 0);
	search_start(peers, peer, SEARCH_FROM_ADDRESS);
}

/* We have moved on the fabric, or it has changed. Each peer is told, and found again. */
static void announce(struct peers *peers, const struct rail *rail, bool ahs_are_stale)
{
	uint32_t idle = 0;

	peers->header = wire_header_make(peers->config.port, ++peers->epoch, peers->incarnation);
	peer_table_for_each(peer, &peers->table) {
		if (!peer->is_sought && !peer->path)
			continue;
		peer_for_each_path(path, peer)
			path->ah_is_stale |= ahs_are_stale && path->rail == rail;
		if (peer_is_mute(peers, peer)) {
			if (ahs_are_stale)
				follow_with_mute_peer(peers, peer);
		} else if (peer->in_use || peer->streams.out || !ahs_are_stale ||
			   ++idle <= PROMPT_IDLE_PEERS) {
			contact_seek(peers, peer);
			peer_for_each_path(path, peer)
				asking_greet(peers, peer, path);
			if (ahs_are_stale || !peer->path)
				search_start(peers, peer, SEARCH_FROM_ADDRESS);
		} else {
			contact_seek_later(peers, peer, idle * IDLE_PEER_GAP_MS);
		}
	}
}

void peers_take_notice(struct peers *peers, struct rail *rail, const struct rail_notice *notice)
{
	struct peer *peer = peer_table_get(&peers->table, notice->tag);

	switch (notice->type) {
	case RAIL_RESOLVED:
		if (peer)
			search_resolved(peers, peer, rail, notice);
		if (peer && peer->is_group && notice->error)
			contact_seek_later(peers, peer, 0);
		break;
	case RAIL_AH_CREATED:
		take_ah(peers, peer, rail, notice);
		break;
	case RAIL_CONTROL_LOST:
		/* Whoever awaits a greeting repeats it, but nobody may ask for this again. */
		peers->control_losses++;
		if (peer && peer->streams.rx_stream)
			control_owe_ack(peers, peer, NULL);
		break;
	case RAIL_NAME_WANTED:
		(void)snprintf(notice->name, UDG_ADDRESS_MAX, "%.*s", UDG_ADDRESS_MAX - 1,
			       peer ? peer_text(peer).text : "a removed peer");
		break;
	case RAIL_AHS_INVALID:
		drop_ahs(peers, rail);
		break;
	case RAIL_MOVED:
		announce(peers, rail, notice->ahs_are_stale);
		break;
	default:
		break;
	}
}
