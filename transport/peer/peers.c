#include "transport/peer/peers.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "transport/context/event.h"
#include "transport/peer/search.h"
#include "transport/support/error.h"

/* How far a stranger's packet may turn the eviction clock. A flood then costs little each. */
#define EVICTION_STEPS 64u

void peers_init(struct peers *peers, const struct peers_config *config, struct rail *rail,
		struct peer_listener *listener)
{
	struct context *context = rail->ring.context;

	*peers = (struct peers){
		.header_size = config->raw ? 0 : WIRE_HEADER_SIZE,
		.epoch = (uint16_t)config->first_count,
		/* The top bit keeps it apart from zero and from the port of a group. */
		.incarnation = random_draw(&context->random) | UINT64_C(1) << 63,
		.address = rail_device(rail)->identity.bound,
		.config = *config,
		.context = context,
		.rail = rail,
		.listener = listener,
		.last_number = config->first_count,
	};
	peers->header =
		wire_header_make(netaddr_port(&peers->address), peers->epoch, peers->incarnation);
	peer_table_init(&peers->table, config->max_peers, random_draw(&context->random));
	list_init(&peers->owed_control);
	list_init(&peers->removed);
	list_init(&peers->other_names);
}

struct peer_text peer_text(const struct peer *peer)
{
	struct peer_text result;

	if (peer->host)
		(void)snprintf(result.text, sizeof(result.text), "%s:%u", peer->host, peer->port);
	else if (peer->address.any.sa_family != AF_UNSPEC)
		(void)snprintf(result.text, sizeof(result.text), "%s",
			       netaddr_text(&peer->address).text);
	else
		(void)snprintf(result.text, sizeof(result.text), "LID %u QPN 0x%x",
			       peer->source.lid, peer->source.qpn);
	return result;
}

/* ---- Keys ------------------------------------------------------------------------------- */

static uint64_t address_key(const struct peers *peers, const union netaddr *address)
{
	uint8_t bytes[16 + sizeof(uint16_t)];

	netaddr_to_bytes(address, bytes);
	wire_put16(bytes + 16, netaddr_port(address));
	return peer_table_hash(&peers->table, bytes, sizeof(bytes));
}

void peer_set_address(struct peers *peers, struct peer *peer, const union netaddr *address)
{
	peer->address = *address;
	peer->port = netaddr_port(address);
	peer_table_set_key(&peers->table, peer, PEER_KEY_ADDRESS, address_key(peers, address));
}

struct peer *peers_find_address(const struct peers *peers, const union netaddr *address)
{
	return peer_table_find(&peers->table, PEER_KEY_ADDRESS, address_key(peers, address));
}

uint64_t peers_raw_key(const struct peers *peers, const struct fabric_address *address)
{
	struct fabric_address place = { .qpn = address->qpn, .lid = address->lid };

	/* Within an InfiniBand subnet a packet may or may not carry a GID, but always has a LID. */
	if (!address->lid)
		memcpy(place.gid, address->gid, sizeof(place.gid));
	return peer_table_hash(&peers->table, &place, sizeof(place));
}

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

/* Forgets the names of peers that have gone, and returns the id that `key` had, or zero. */
static udg_peer_id find_other_name(struct peers *peers, uint64_t key)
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

static void detach(struct peers *peers, struct peer *peer)
{
	search_cancel(peers, peer);
	timer_stop(&peers->timers, &peer->timer);
	peer_set_path(peers, peer, NULL);
	peer->removed = true;
	peer->user = NULL;
	list_remove(&peer->node);
	list_append(&peers->removed, &peer->node);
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
	for (struct list *node; (node = list_pop(&peers->removed));) {
		struct peer *peer = container_of(node, struct peer, node);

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
	find_other_name(peers, 0); /* forgets them all */
	peer_table_fini(&peers->table);
}

void peer_merge(struct peers *peers, struct peer *from, struct peer *to)
{
	const uint64_t name_key = from->keys[PEER_KEY_NAME];
	const bool takes_name = from->named && !to->named;
	struct ah *path = from->path;

	/* Searches go by id, and either record's may be about to change. */
	search_cancel(peers, to);
	if (path && !to->path) {
		from->path = NULL;
		to->path = path;
	}
	if (from->user && (takes_name || !to->user))
		to->user = from->user;
	detach(peers, from);
	peer_table_merge(&peers->table, from, to, takes_name);
	if (takes_name) {
		to->named = true;
		to->host = from->host;
		from->host = NULL;
		peer_table_set_key(&peers->table, to, PEER_KEY_NAME, name_key);
	} else if (name_key) {
		keep_other_name(peers, name_key, from->id);
	}
	if (to->address.any.sa_family == AF_UNSPEC && from->address.any.sa_family != AF_UNSPEC)
		peer_set_address(peers, to, &from->address);
	to->tx_messages += from->tx_messages;
	to->tx_bytes += from->tx_bytes;
	peers->listener->merged(peers->listener, from, to);
}

/* ---- Adding ----------------------------------------------------------------------------- */

static bool evict_one(struct peers *peers, uint32_t steps)
{
	struct peer *victim = peer_table_victim(&peers->table, steps);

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
	peer->remote_mtu = DEVICE_MTU_MAX;
	peer_renew_session(peers, peer);
	timer_init(&peer->timer);
	list_init(&peer->node);
	peers->context->stats.peers++;
	*created = peer;
	return 0;
}

static int create_named(struct peers *peers, struct peer **peer, struct udg_error *error)
{
	return create(peers, peers->table.capacity * (PEER_AGE_MAX + 1), peer, error);
}

struct peer *peers_add_heard(struct peers *peers, const struct fabric_address *source)
{
	struct peer *peer;

	if (create(peers, EVICTION_STEPS, &peer, NULL) < 0)
		return NULL;
	peer->source = *source;
	return peer;
}

/* Leaves `address` as AF_UNSPEC if the host has to be looked up. */
static int parse_name(const char *text, struct host_port *name, union netaddr *address,
		      struct udg_error *error)
{
	const int result = host_port_parse(text, name, error);

	if (result < 0)
		return result;
	if (!name->host[0] || !name->port)
		return error_set(error, -EINVAL, "\"%.100s\" has no %s; write it as host:port",
				 text, name->port ? "host" : "port");
	if (!netaddr_from_literal(name, address))
		*address = (union netaddr){ 0 };
	return 0;
}

static int check_family(const struct peers *peers, const char *text, const union netaddr *address,
			struct udg_error *error)
{
	const int family = peers->config.family;

	if (address->any.sa_family == AF_UNSPEC || family == AF_UNSPEC ||
	    address->any.sa_family == family)
		return 0;
	return error_set(error, -EAFNOSUPPORT,
			 "%.100s cannot be reached from %s; bind an address of the same IP version",
			 text, netaddr_host_text(&peers->address).text);
}

static int create_from_name(struct peers *peers, const struct host_port *name,
			    const union netaddr *address, struct peer **peer,
			    struct udg_error *error)
{
	const bool is_literal = address->any.sa_family != AF_UNSPEC;
	char *host = is_literal ? NULL : strdup(name->host);
	const int result = is_literal || host
				   ? create_named(peers, peer, error)
				   : error_set(error, -ENOMEM, "out of memory for another peer");

	if (result < 0) {
		free(host);
		return result;
	}
	(*peer)->host = host;
	(*peer)->port = name->port;
	if (is_literal)
		peer_set_address(peers, *peer, address);
	return 0;
}

int peers_add_named(struct peers *peers, const char *text, udg_peer_id *id, struct udg_error *error)
{
	const uint64_t key = peer_table_hash(&peers->table, text, strlen(text));
	struct peer *peer;
	struct host_port name;
	union netaddr address;
	int result = parse_name(text, &name, &address, error);

	if (result < 0 || (result = check_family(peers, text, &address, error)) < 0)
		return result;
	if (netaddr_is_multicast(&address))
		return error_set(error, -EINVAL, "%s is a multicast group; join it instead", text);
	if (address.any.sa_family != AF_UNSPEC && netaddr_is_wildcard(&address))
		return error_set(error, -EINVAL, "%s names no host; give the peer's own address",
				 text);

	peer = peer_table_find(&peers->table, PEER_KEY_NAME, key);
	if (!peer && (*id = find_other_name(peers, key)))
		return 0;
	if (!peer && address.any.sa_family != AF_UNSPEC)
		peer = peers_find_address(peers, &address);
	if (!peer && (result = create_from_name(peers, &name, &address, &peer, error)) < 0)
		return result;
	if (!peer->keys[PEER_KEY_NAME])
		peer_table_set_key(&peers->table, peer, PEER_KEY_NAME, key);
	*id = peer->id;
	return 0;
}

int peers_add_group(struct peers *peers, const char *text, bool hears_self, struct peer **peer,
		    struct udg_error *error)
{
	struct host_port name;
	union netaddr address;
	uint8_t bytes[16];
	uint64_t key;
	int result = parse_name(text, &name, &address, error);

	if (result < 0 || (result = check_family(peers, text, &address, error)) < 0)
		return result;
	if (!netaddr_is_multicast(&address))
		return error_set(error, -EINVAL,
				 "%.100s is not a multicast group; give one such as 239.1.2.3:7000",
				 text);

	/* On the fabric a group is its address alone, so it can be joined on only one port. */
	netaddr_to_bytes(&address, bytes);
	key = peer_table_hash(&peers->table, bytes, sizeof(bytes));
	*peer = peer_table_find(&peers->table, PEER_KEY_NAME, key);
	if (*peer && (*peer)->port != name.port)
		return error_set(error, -EADDRINUSE,
				 "this endpoint is already in %s; leave it first",
				 peer_text(*peer).text);
	if (!*peer && (result = create_from_name(peers, &name, &address, peer, error)) < 0)
		return result;
	peer_table_set_key(&peers->table, *peer, PEER_KEY_NAME, key);
	(*peer)->is_group = true;
	(*peer)->hears_self = hears_self;
	return 0;
}

int peers_add_raw(struct peers *peers, const struct fabric_address *address, uint32_t qkey,
		  struct peer **peer, struct udg_error *error)
{
	const uint64_t key = peers_raw_key(peers, address);
	int result;

	*peer = peer_table_find(&peers->table, PEER_KEY_INCARNATION, key);
	if (!*peer && (result = create_named(peers, peer, error)) < 0)
		return result;
	peer_table_set_key(&peers->table, *peer, PEER_KEY_INCARNATION, key);
	(*peer)->source = *address;
	if ((*peer)->qkey != qkey)
		(*peer)->state = UDG_PEER_HEARD; /* so that naming it makes a new path */
	(*peer)->qkey = qkey;
	return 0;
}

/* ---- Paths and sessions ----------------------------------------------------------------- */

void peer_update_mtu(struct peers *peers, struct peer *peer)
{
	const uint16_t before = peer->mtu;

	if (!peer->path || !(peer->greeted || peer_is_mute(peers, peer))) {
		peer->mtu = 0;
		return;
	}
	peer->mtu = (uint16_t)MIN(peer->path->device.mtu, peer->remote_mtu);
	if (peer->mtu != before)
		peers->listener->reachable(peers->listener, peer);
}

void peer_set_path(struct peers *peers, struct peer *peer, struct ah *path)
{
	if (peer->path)
		rail_retire_ah(peers->rail, peer->path);
	peer->path = path;
	peer_update_mtu(peers, peer);
	peer_owe(peers, peer, 0);
}

void peer_renew_session(struct peers *peers, struct peer *peer)
{
	peer->session = peers_next_number(peers);
	peer->streams.rx_stream = 0;
}
