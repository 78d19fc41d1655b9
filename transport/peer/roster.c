#include "transport/peer/roster.h"

#include <stdlib.h>

#include "transport/context/event.h"
#include "transport/peer/paths.h"
#include "transport/peer/search.h"
#include "transport/support/error.h"

/* How far a stranger's packet may turn the eviction clock. A flood then costs little each. */
#define EVICTION_STEPS 64u

/* In a full table, strangers at the udp listener may take one place in this many from others. */
#define STRANGER_SHARE 8u

/* ---- Other names ------------------------------------------------------------------------ */

/* A name whose record was merged into one that had a name already. Few endpoints have any. */
struct other_name {
	struct list node;
	uint64_t key;
	udg_peer_id id;
};

static void keep_other_name(struct peers *peers, uint64_t key, udg_peer_id id)
{
	struct other_name *name = malloc(sizeof(*name));

	if (!name)
		return; /* it is merely looked up again when it is next given */
	*name = (struct other_name){ .key = key, .id = id };
	list_append(&peers->other_names, &name->node);
}

udg_peer_id roster_find_other_name(struct peers *peers, uint64_t key)
{
	udg_peer_id found = 0;

	list_for_each_safe(node, &peers->other_names) {
		struct other_name *name = container_of(node, struct other_name, node);

		if (!peer_table_get(&peers->table, name->id)) {
			list_remove(node);
			free(name);
		} else if (name->key == key) {
			found = name->id;
		}
	}
	return found;
}

/* ---- Removing --------------------------------------------------------------------------- */

static void leave_strangers(struct peers *peers, struct peer *peer)
{
	peers->stranger_count -= list_is_linked(&peer->stranger);
	list_remove(&peer->stranger);
}

static void detach(struct peers *peers, struct peer *peer)
{
	leave_strangers(peers, peer);
	search_cancel(peers, peer);
	timer_stop(&peers->timers, &peer->timer);
	peer_remove_paths(peers, peer);
	peer->removed = true;
	peer->user = NULL;
	peer->next_removed = peers->removed;
	peers->removed = peer;
	peers->context->stats.peers--;
}

void peer_remove(struct peers *peers, struct peer *peer)
{
	detach(peers, peer);
	peers->listener->lost(peers->listener, peer, -ECANCELED);
	peer_table_remove(&peers->table, peer);
}

void peers_free_removed(struct peers *peers)
{
	while (peers->removed) {
		struct peer *peer = peers->removed;

		peers->removed = peer->next_removed;
		peers->listener->forgotten(peers->listener, peer);
		free(peer->host);
		free(peer);
	}
}

void peers_fini(struct peers *peers)
{
	peer_table_for_each(peer, &peers->table)
		peer_remove(peers, peer);
	peers_free_removed(peers);
	roster_find_other_name(peers, 0); /* forgets them all */
	peer_table_fini(&peers->table);
}

void peer_merge(struct peers *peers, struct peer *from, struct peer *to)
{
	const uint64_t name_key = from->keys[PEER_KEY_NAME];
	const bool takes_name = from->named && !to->named;
	const bool has_address = from->address.any.sa_family != AF_UNSPEC;

	/* Searches go by id, and either record's may be about to change. */
	search_cancel(peers, to);
	peer_move_paths(peers, from, to);
	if (from->user && (takes_name || !to->user))
		to->user = from->user;
	detach(peers, from);
	peer_table_merge(&peers->table, from, to, takes_name);
	if (has_address && (takes_name || to->address.any.sa_family == AF_UNSPEC))
		peer_set_address(peers, to, &from->address);
	if (takes_name) {
		to->named = true;
		to->host = from->host;
		to->port = from->port;
		from->host = NULL;
		peer_table_set_key(&peers->table, to, PEER_KEY_NAME, name_key);
	} else if (name_key) {
		keep_other_name(peers, name_key, from->id);
	}
	to->tx_messages += from->tx_messages;
	to->tx_bytes += from->tx_bytes;
	peers->listener->merged(peers->listener, from, to);
}

/* ---- Adding ----------------------------------------------------------------------------- */

/*
 * Anyone can send to the udp listener, so those whom it has not admitted make room for each other.
 * They keep a share, in which a newcomer has time to prove a path.
 */
static struct peer *surplus_stranger(struct peers *peers)
{
	while (peers->stranger_count > peers->table.limit / STRANGER_SHARE) {
		struct peer *oldest = container_of(peers->strangers.next, struct peer, stranger);

		leave_strangers(peers, oldest);
		if (!oldest->named && !oldest->path && !oldest->streams.out)
			return oldest;
	}
	return NULL;
}

static bool evict_one(struct peers *peers, uint32_t steps)
{
	struct peer *victim = surplus_stranger(peers);

	if (!victim)
		victim = peer_table_victim(&peers->table, steps);
	if (!victim)
		return false;
	event_post(peers->context,
		   (struct udg_event){ .type = UDG_EVENT_PEER_EVICTED,
				       .peer = victim->id,
				       .peer_user = victim->user },
		   LOG_PEER, UDG_LOG_DEBUG, "%s was evicted to make room", peer_text(victim).text);
	peers->context->stats.peers_evicted++;
	peer_remove(peers, victim);
	return true;
}

static int create(struct peers *peers, uint32_t eviction_steps, struct peer **created,
		  struct udg_error *error)
{
	struct peer_table *table = &peers->table;
	struct peer *peer;

	if (table->used == table->limit && !evict_one(peers, eviction_steps))
		return error_set(error, -ENOSPC,
				 "all %u peers are named or busy; remove one, or raise max_peers",
				 table->limit);
	peer = calloc(1, sizeof(*peer));
	if (!peer || peer_table_insert(table, peer) < 0) {
		free(peer);
		return error_set(error, -ENOMEM, "out of memory for another peer");
	}
	peer->state = UDG_PEER_HEARD;
	peer->age = PEER_AGE_MAX; /* until it is heard a second time */
	peer->max_message_size = peers->config.max_message_size;
	peer->pass = (uint32_t)random_draw(&peers->context->random) | 1;
	peer_renew_session(peers, peer);
	timer_init(&peer->timer);
	list_init(&peer->stranger);
	peers->context->stats.peers++;
	*created = peer;
	return 0;
}

int roster_add_named(struct peers *peers, struct peer **peer, struct udg_error *error)
{
	return create(peers, peers->table.capacity * (PEER_AGE_MAX + 1), peer, error);
}

struct peer *roster_add_heard(struct peers *peers, struct rail *rail,
			      const struct fabric_address *source)
{
	struct path *path;
	struct peer *peer;

	if (create(peers, EVICTION_STEPS, &peer, NULL) < 0)
		return NULL;
	path = peer_add_path(peers, peer, rail, &(struct route){ .address = *source });
	if (!path) {
		peer_remove(peers, peer);
		return NULL;
	}
	path->is_trusted = true;
	path->is_metered = peers->config.has_rdma && rail_is_udp(rail);
	if (path->is_metered) {
		list_append(&peers->strangers, &peer->stranger);
		peers->stranger_count++;
	}
	return peer;
}
