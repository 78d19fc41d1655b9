#include "transport/peer/paths.h"

#include "transport/peer/control.h"

/* ---- The set ---------------------------------------------------------------------------- */

static void append(struct peer *peer, struct path *path)
{
	struct path **end = &peer->paths;

	while (*end)
		end = &(*end)->next;
	path->next = NULL;
	*end = path;
}

static void unlink_path(struct peer *peer, const struct path *path)
{
	struct path **place = &peer->paths;

	while (*place != path)
		place = &(*place)->next;
	*place = path->next;
	if (peer->path == path) {
		peer->path = NULL;
		peer->mtu = 0;
	}
}

/* At the bound, the oldest path that is not up gives way. A trusted one has to be down first. */
static bool make_room(struct peers *peers, struct peer *peer)
{
	struct path *victim = NULL;
	uint32_t count = 0;

	peer_for_each_path(path, peer) {
		count++;
		if (!victim && path != peer->path && path->state != PATH_UP &&
		    (!path->is_trusted || path->state == PATH_DOWN))
			victim = path;
	}
	if (count >= PEER_PATHS_MAX && victim)
		peer_remove_path(peers, peer, victim);
	return count < PEER_PATHS_MAX || victim;
}

struct path *peer_add_path(struct peers *peers, struct peer *peer, struct rail *rail,
			   const struct route *route)
{
	struct path *path = peer_find_path(peer, rail, &route->address);

	if (path || peer->removed || !make_room(peers, peer))
		return path;
	path = path_create(rail, route);
	if (path)
		append(peer, path);
	return path;
}

struct path *peer_set_only_path(struct peers *peers, struct peer *peer, struct rail *rail,
				const struct route *route)
{
	struct path *path = peer->paths;

	if (path && path->rail != rail)
		peer_remove_paths(peers, peer);
	if (!peer->paths)
		return peer_add_path(peers, peer, rail, route);
	path->route = *route;
	path->ah_job = 0;
	path->ah_is_stale = true;
	return path;
}

void peer_remove_path(struct peers *peers, struct peer *peer, struct path *path)
{
	const bool owed_ack = path->owed & PATH_OWES_ACK;

	control_forgive(peers, path, path->owed);
	unlink_path(peer, path);
	path_destroy(path);
	if (owed_ack)
		control_owe_ack(peers, peer, NULL);
}

void peer_remove_paths(struct peers *peers, struct peer *peer)
{
	peer_for_each_path(path, peer) {
		control_forgive(peers, path, path->owed);
		peer_remove_path(peers, peer, path);
	}
}

void peer_move_paths(struct peers *peers, struct peer *from, struct peer *to)
{
	peer_for_each_path(path, from) {
		struct path *twin = peer_find_path(to, path->rail, &path->route.address);

		if (twin) {
			twin->is_trusted |= path->is_trusted;
		} else if (make_room(peers, to)) {
			unlink_path(from, path);
			append(to, path);
		}
	}
}

/* ---- The choice ------------------------------------------------------------------------- */

/* Zero for a path that cannot carry messages. One that is down is better than none. */
static uint32_t merit(const struct path *path)
{
	if (!path->was_proven)
		return 0;
	return 1u + (path->state == PATH_UP ? 2u : 0) + (path->ah ? 1u : 0);
}

void peer_choose_path(struct peers *peers, struct peer *peer)
{
	const struct path *const before = peer->path;
	const uint16_t mtu_before = peer->mtu;
	struct path *best = peer->path && merit(peer->path) ? peer->path : NULL;

	peer_for_each_path(path, peer)
		if (merit(path) > (best ? merit(best) : 0))
			best = path;
	peer->path = best;
	peer->mtu = best && best->ah ? (uint16_t)MIN(best->ah->device.mtu, peer->remote_mtu) : 0;
	if (best != before || peer->mtu != mtu_before)
		peers->listener->rerouted(peers->listener, peer);
}
