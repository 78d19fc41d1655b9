#include "transport/peer/greeting.h"

#include <errno.h>

#include "transport/peer/contact.h"

/* A peer that asks this often is not getting our replies, so our path to it may be stale. */
#define REPEATS_BEFORE_SUSPECT 8u

/* Returns false if the packet does not say: on InfiniBand only a greeting does. */
static bool sender_address(const struct wire_packet *packet, const struct fabric_address *source,
			   union netaddr *address)
{
	if (source->flags & FABRIC_GID_IS_IP)
		*address = netaddr_from_bytes(source->gid, packet->port);
	else if (packet->type == WIRE_HELLO || packet->type == WIRE_HELLO_REPLY)
		*address = netaddr_from_bytes(packet->hello.address, packet->port);
	else
		return false;
	return !netaddr_is_wildcard(address) && !netaddr_is_multicast(address);
}

static void learn_address(struct peers *peers, struct peer *peer, const struct wire_packet *packet,
			  const struct fabric_address *source)
{
	union netaddr address;

	if (peer->address.any.sa_family == AF_UNSPEC && sender_address(packet, source, &address))
		peer_set_address(peers, peer, &address);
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
		contact_post_event(peers, peer, UDG_EVENT_PEER_RESTARTED, -ECONNRESET,
				   "has restarted", NULL);
	}
	peer_table_set_key(&peers->table, peer, PEER_KEY_INCARNATION, packet->source);
	peer->epoch = packet->epoch;
	peer->greeted = false;
}

/* The packet says that the peer has moved or restarted. Look for ourselves, once for each claim. */
static void suspect(struct peers *peers, struct peer *peer, const struct wire_packet *packet)
{
	const uint16_t claim = (uint16_t)mix64(packet->source + packet->epoch) | 1;

	if (peer->asking.suspect == claim || peer->phase != SEARCH_IDLE)
		return;
	contact_seek(peers, peer, SEARCH_FROM_ADDRESS);
	peer->asking.suspect = claim;
}

static struct peer *identify_stranger(struct peers *peers, const struct wire_packet *packet,
				      const struct fabric_address *source)
{
	union netaddr address;
	struct peer *peer = sender_address(packet, source, &address)
				    ? peers_find_address(peers, &address)
				    : NULL;

	if (peer && peer->greeted) {
		suspect(peers, peer, packet);
		return peer;
	}
	if (!peer && !(peer = peers_add_heard(peers, source)))
		return NULL;
	peer->port = packet->port;
	peer->source = *source;
	learn_address(peers, peer, packet, source);
	adopt_incarnation(peers, peer, packet);
	return peer;
}

struct peer *peers_identify(struct peers *peers, const struct wire_packet *packet,
			    const struct fabric_address *source)
{
	struct peer *peer = peer_table_find(&peers->table, PEER_KEY_INCARNATION, packet->source);

	if (unlikely(!peer))
		return identify_stranger(peers, packet, source);
	peer->age = 0;
	if (unlikely((int16_t)(packet->epoch - peer->epoch) > 0)) {
		if (peer->greeted) {
			suspect(peers, peer, packet);
		} else {
			/* No traffic goes to it yet, so there is none to redirect. */
			peer->epoch = packet->epoch;
			peer->source = *source;
		}
	}
	return peer;
}

struct peer *peers_identify_raw(struct peers *peers, const struct fabric_address *source)
{
	const uint64_t key = peers_raw_key(peers, source);
	struct peer *peer = peer_table_find(&peers->table, PEER_KEY_INCARNATION, key);

	if (peer)
		peer->age = 0;
	else if ((peer = peers_add_heard(peers, source)))
		peer_table_set_key(&peers->table, peer, PEER_KEY_INCARNATION, key);
	return peer;
}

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
		return; /* overtaken by a later greeting */
	peer->greeted = true;
	peer->remote_session = hello->session;
	peer->remote_mtu = hello->mtu;
	peer->max_message_size = MIN(hello->max_message_size, peers->config.max_message_size);
}

static void take_hello(struct peers *peers, const struct wire_packet *packet,
		       const struct fabric_address *source)
{
	struct peer *peer = peers_identify(peers, packet, source);

	if (!peer) {
		peers->context->stats.rx_no_room++;
		return;
	}
	peer->repeats = peer->reply_token == packet->hello.token ? (uint8_t)(peer->repeats + 1) : 0;
	peer->reply_token = packet->hello.token;
	if (peer_incarnation(peer) != packet->source) {
		/* It gets its reply once it has answered us, and so shown that it has the name. */
		if (peer->phase == SEARCH_IDLE)
			peer_owe(peers, peer, PEER_OWES_HELLO);
		return;
	}
	learn_address(peers, peer, packet, source);
	if (knows_us(peers, packet)) {
		accept_terms(peers, peer, &packet->hello);
		contact_greeted(peers, peer);
	}
	peer_owe(peers, peer, PEER_OWES_REPLY);
	if (!peer->path && peer->phase == SEARCH_IDLE) {
		peer->source = *source;
		contact_seek(peers, peer, peer->named ? SEARCH_FROM_ADDRESS : SEARCH_FROM_SOURCE);
	} else if (peer->state == UDG_PEER_SILENT) {
		contact_greet(peers, peer);
		peer_owe(peers, peer, PEER_OWES_HELLO);
	} else if (peer->repeats >= REPEATS_BEFORE_SUSPECT && peer->phase == SEARCH_IDLE) {
		peer->repeats = 0;
		contact_seek(peers, peer, SEARCH_FROM_ADDRESS);
	}
}

static void take_reply(struct peers *peers, const struct wire_packet *packet,
		       const struct fabric_address *source)
{
	struct peer *peer = peer_table_at(&peers->table, (uint32_t)packet->hello.token);
	const uint32_t nonce = (uint32_t)(packet->hello.token >> 32);
	struct peer *twin;
	bool is_new;

	if (!peer || !nonce || peer->asking.nonce != nonce || peer_is_mute(peers, peer) ||
	    !knows_us(peers, packet))
		return; /* most often the second answer to a greeting that was repeated */

	twin = peer_table_find(&peers->table, PEER_KEY_INCARNATION, packet->source);
	is_new = twin != peer;
	if (is_new)
		adopt_incarnation(peers, peer, packet);
	if (is_new && twin) {
		contact_merge(peers, peer, twin);
		peer = twin;
	}
	/* Keep doubting until the search ends: this answer may have come by the old path. */
	if (peer->phase == SEARCH_IDLE && (int16_t)(packet->epoch - peer->epoch) > 0)
		peer->epoch = packet->epoch;
	peer->source = *source;
	peer->age = 0;
	learn_address(peers, peer, packet, source);
	accept_terms(peers, peer, &packet->hello);
	contact_answered(peers, peer);
	if (is_new)
		peer_introduce(peers, peer);
}

void peers_take_greeting(struct peers *peers, const struct wire_packet *packet,
			 const struct fabric_address *source)
{
	/* A QPN can pass to another process, and then greetings for the old one come to us. */
	if (packet->hello.port != netaddr_port(&peers->address))
		peers->context->stats.rx_stale++;
	else if (packet->type == WIRE_HELLO)
		take_hello(peers, packet, source);
	else
		take_reply(peers, packet, source);
}
