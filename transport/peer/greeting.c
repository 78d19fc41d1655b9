#include "transport/peer/greeting.h"

#include "transport/peer/asking.h"
#include "transport/peer/contact.h"
#include "transport/peer/control.h"
#include "transport/peer/paths.h"
#include "transport/peer/roster.h"
#include "transport/peer/search.h"

/* A peer that asks this often is not getting our replies, so our address handle may be stale. */
#define REPEATS_BEFORE_SUSPECT 8u

static bool is_udp(struct arrival arrival)
{
	return rail_device(arrival.rail)->identity.backend == UDG_BACKEND_UDP;
}

static bool epoch_is_newer(uint16_t a, uint16_t b)
{
	return (int16_t)(a - b) > 0;
}

/* ---- Who sent it ------------------------------------------------------------------------ */

/* Returns false if the packet does not say: on InfiniBand only a greeting does. */
static bool sender_address(const struct wire_packet *packet, struct arrival arrival,
			   union netaddr *address)
{
	const uint16_t port = is_udp(arrival) ? (uint16_t)arrival.source->qpn : packet->port;

	if (arrival.source->flags & FABRIC_GID_IS_IP)
		*address = netaddr_from_bytes(arrival.source->gid, port);
	else if (packet->type == WIRE_HELLO || packet->type == WIRE_HELLO_REPLY)
		*address = netaddr_from_bytes(packet->hello.address, port);
	else
		return false;
	return !netaddr_is_wildcard(address) && !netaddr_is_multicast(address);
}

static void learn_address(struct peers *peers, struct peer *peer, const struct wire_packet *packet,
			  struct arrival arrival)
{
	union netaddr address;

	if (peer->address.any.sa_family == AF_UNSPEC && !peer->host &&
	    sender_address(packet, arrival, &address))
		peer_set_address(peers, peer, &address);
}

static struct path *path_back(struct peers *peers, struct peer *peer, struct arrival arrival)
{
	return peer_add_path(peers, peer, arrival.rail,
			     &(struct route){ .address = *arrival.source });
}

/* From now on the peer is this incarnation. What was under way with an earlier one is over. */
static void adopt_incarnation(struct peers *peers, struct peer *peer,
			      const struct wire_packet *packet)
{
	if (peer_incarnation(peer))
		peers->listener->forgotten(peers->listener, peer);
	/* It may have had a session from a record of ours that was made later, and has gone. */
	peer_renew_session(peers, peer);
	if (peer->greeted) {
		peers->listener->lost(peers->listener, peer, -ECONNRESET);
		peer_post_event(peers, peer, UDG_EVENT_PEER_RESTARTED, -ECONNRESET, "has restarted",
				NULL);
	}
	peer_table_set_key(&peers->table, peer, PEER_KEY_INCARNATION, packet->source);
	peer->epoch = packet->epoch;
	peer->remote_port = packet->port;
	peer->greeted = false;
}

/* The packet says that the peer has moved or restarted. We look for ourselves, once a claim. */
static bool is_new_claim(struct peer *peer, const struct wire_packet *packet)
{
	const uint16_t claim = (uint16_t)mix64(packet->source + packet->epoch) | 1;
	const bool is_new = peer->claim != claim;

	peer->claim = claim;
	return is_new;
}

static struct peer *identify_stranger(struct peers *peers, const struct wire_packet *packet,
				      struct arrival arrival)
{
	union netaddr address;
	struct peer *peer = sender_address(packet, arrival, &address)
				    ? peers_find_address(peers, &address)
				    : NULL;

	/* Behind address translation, another program can come to have the same outer port. */
	if (peer && peer->remote_port && peer->remote_port != packet->port)
		peer = NULL;
	if (peer && peer->greeted) {
		if (is_new_claim(peer, packet)) {
			contact_seek(peers, peer);
			if (!peer->search)
				search_start(peers, peer, SEARCH_FROM_ADDRESS);
		}
		return peer;
	}
	if (peer)
		(void)path_back(peers, peer, arrival);
	else if (!(peer = roster_add_heard(peers, arrival.rail, arrival.source)))
		return NULL;
	learn_address(peers, peer, packet, arrival);
	adopt_incarnation(peers, peer, packet);
	return peer;
}

/* It may have a new QPN, and then the packet's source is the best guess at where it is. */
static void follow_move(struct peers *peers, struct peer *peer, const struct wire_packet *packet,
			struct arrival arrival)
{
	struct path *path = is_new_claim(peer, packet) ? path_back(peers, peer, arrival) : NULL;

	if (!peer->path)
		peer->epoch = packet->epoch;
	else if (path)
		asking_start(peers, peer, path);
}

struct peer *peers_identify(struct peers *peers, const struct wire_packet *packet,
			    struct arrival arrival)
{
	struct peer *peer = peer_table_find(&peers->table, PEER_KEY_INCARNATION, packet->source);

	if (unlikely(!peer))
		return identify_stranger(peers, packet, arrival);
	peer->age = 0;
	if (unlikely(epoch_is_newer(packet->epoch, peer->epoch)))
		follow_move(peers, peer, packet, arrival);
	return peer;
}

struct peer *peers_identify_raw(struct peers *peers, struct arrival arrival)
{
	const uint64_t key = peers_raw_key(peers, arrival.source);
	struct peer *peer = peer_table_find(&peers->table, PEER_KEY_INCARNATION, key);

	if (peer)
		peer->age = 0;
	else if ((peer = roster_add_heard(peers, arrival.rail, arrival.source)))
		peer_table_set_key(&peers->table, peer, PEER_KEY_INCARNATION, key);
	return peer;
}

void peer_acknowledge(struct peers *peers, struct peer *peer, struct arrival arrival)
{
	const bool has_choice = peer->paths && peer->paths->next;
	struct path *path =
		has_choice ? peer_find_path(peer, arrival.rail, arrival.source) : peer->paths;

	if (unlikely(!control_owe_ack(peers, peer, path)) && !peer->is_sought)
		contact_seek(peers, peer);
}

/* ---- Greetings -------------------------------------------------------------------------- */

/*
 * A sender may have several records that turn out to be us, but only one with our incarnation.
 * The session of any other is about to be replaced.
 */
static bool knows_us(const struct peers *peers, const struct wire_packet *packet)
{
	return packet->destination == peers->incarnation;
}

static void accept_terms(struct peers *peers, struct peer *peer, const struct wire_hello *hello)
{
	/* It has lost its record of us, and with it its place in our stream. */
	if (peer->greeted && wire_is_newer(hello->session, peer->remote_session))
		peers->listener->lost(peers->listener, peer, -ECONNRESET);
	else if (peer->greeted && hello->session != peer->remote_session)
		return; /* a later greeting has overtaken this one */
	peer->greeted = true;
	peer->remote_session = hello->session;
	peer->remote_mtu = hello->mtu;
	peer->max_message_size = MIN(hello->max_message_size, peers->config.max_message_size);
}

static void take_hello(struct peers *peers, const struct wire_packet *packet,
		       struct arrival arrival)
{
	struct peer *peer = peers_identify(peers, packet, arrival);
	struct path *path;

	/* A newcomer at a known address gets its reply once it has answered us there. */
	if (peer && peer_incarnation(peer) != packet->source)
		return;
	path = peer ? path_back(peers, peer, arrival) : NULL;
	if (!path) {
		peers->context->stats.rx_no_room++;
		return;
	}
	learn_address(peers, peer, packet, arrival);
	if (knows_us(peers, packet)) {
		accept_terms(peers, peer, &packet->hello);
		peer_choose_path(peers, peer);
	}
	path->repeats = path->reply_token == packet->hello.token ? (uint8_t)(path->repeats + 1) : 0;
	path->reply_token = packet->hello.token;
	path->ah_is_stale |= path->repeats && path->repeats % REPEATS_BEFORE_SUSPECT == 0;
	control_owe(peers, peer, path, PATH_OWES_REPLY);
	if (peer->state != UDG_PEER_READY && !peer->is_sought)
		contact_seek(peers, peer);
	else if (path->state != PATH_UP)
		asking_start(peers, peer, path);
}

static struct path *path_that_asked(const struct peer *peer, uint32_t nonce)
{
	struct path *path = peer && nonce ? peer->paths : NULL;

	while (path && path->nonce != nonce)
		path = path->next;
	return path;
}

/*
 * Another process has answered over `path`, and it is now the peer. No other path has been proven
 * to lead to it. Returns the record that is left, and points `path` at its own.
 */
static struct peer *take_newcomer(struct peers *peers, struct peer *peer, struct path **path,
				  const struct wire_packet *packet)
{
	struct peer *twin = peer_table_find(&peers->table, PEER_KEY_INCARNATION, packet->source);
	struct rail *const rail = (*path)->rail;
	const struct route route = (*path)->route;

	adopt_incarnation(peers, peer, packet);
	peer_for_each_path(other, peer)
		if (other != *path && (other->was_proven || !other->is_trusted))
			peer_remove_path(peers, peer, other);
	if (!twin)
		return peer;
	contact_merge(peers, peer, twin);
	*path = peer_add_path(peers, twin, rail, &route);
	return twin;
}

/* The peer has answered from a new place, so what led to an older one must prove itself again. */
static void retire_older_paths(struct peers *peers, struct peer *peer, const struct path *path)
{
	peer_for_each_path(other, peer) {
		if (other == path || other->rail != path->rail || path_is_udp(path) ||
		    (other->was_proven && !epoch_is_newer(path->epoch, other->epoch)))
			continue;
		if (other->was_proven &&
		    fabric_same_port(&other->route.address, &path->route.address)) {
			peer_remove_path(peers, peer, other);
		} else if (other->state == PATH_UP) {
			other->state = PATH_UNPROVEN;
			asking_start(peers, peer, other);
		}
	}
}

/* Word of a move is believed only where the peer's name leads, so any other makes us look there. */
static void take_new_epoch(struct peers *peers, struct peer *peer, const struct path *path)
{
	if (path->is_trusted || path == peer->path) {
		peer->epoch = path->epoch;
		return;
	}
	if (peer->path)
		asking_start(peers, peer, peer->path);
	if (!peer->search) {
		search_start(peers, peer, SEARCH_FROM_ADDRESS);
		search_finish(peer);
	}
}

static void take_reply(struct peers *peers, const struct wire_packet *packet,
		       struct arrival arrival)
{
	struct peer *peer = peer_table_at(&peers->table, (uint32_t)packet->hello.token);
	struct path *path = path_that_asked(peer, (uint32_t)(packet->hello.token >> 32));
	bool is_newcomer;

	if (!path || !knows_us(peers, packet))
		return; /* most often it is the second answer to a greeting that was repeated */
	is_newcomer = peer_incarnation(peer) != packet->source;
	if (is_newcomer && !(path->is_trusted && (path->was_proven || peer->is_sought))) {
		/* Somebody else is there. If this path was the peer's, its name will tell more. */
		if (path != peer->path)
			peer_remove_path(peers, peer, path);
		else if (!peer->search)
			search_start(peers, peer, SEARCH_FROM_ADDRESS);
		return;
	}
	if (is_newcomer)
		peer = take_newcomer(peers, peer, &path, packet);
	if (!path)
		return;
	peer->age = 0;
	path->epoch = packet->epoch;
	learn_address(peers, peer, packet, arrival);
	accept_terms(peers, peer, &packet->hello);
	if (path->is_trusted)
		retire_older_paths(peers, peer, path);
	contact_answered(peers, peer, path);
	if (epoch_is_newer(packet->epoch, peer->epoch))
		take_new_epoch(peers, peer, path);
	/* Our greeting did not bear its incarnation, so it has yet to learn our session. */
	if (is_newcomer)
		control_owe(peers, peer, path, PATH_OWES_HELLO);
}

void peers_take_greeting(struct peers *peers, const struct wire_packet *packet,
			 struct arrival arrival)
{
	/* A QPN can pass to another process, and then greetings for the old one come to us. */
	if (!is_udp(arrival) && packet->hello.port != peers->config.port)
		peers->context->stats.rx_stale++;
	else if (packet->type == WIRE_HELLO)
		take_hello(peers, packet, arrival);
	else
		take_reply(peers, packet, arrival);
}
