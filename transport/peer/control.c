/* Control packets. A peer is owed at most one of each kind, so no queue of them can build up. */
#include "transport/peer/peers.h"

void peer_owe(struct peers *peers, struct peer *peer, uint32_t owed)
{
	if (peer->removed)
		return;
	peer->owed |= (uint8_t)owed;
	if (peer->owed && peer->path && !list_is_linked(&peer->node))
		list_append(&peers->owed_control, &peer->node);
}

void peer_introduce(struct peers *peers, struct peer *peer)
{
	peer_owe(peers, peer, PEER_OWES_HELLO | (peer->reply_token ? PEER_OWES_REPLY : 0));
}

/* A greeting is for whoever has the port now. Its session is for the incarnation that it names. */
static uint8_t *write_greeting(const struct peers *peers, const struct peer *peer,
			       enum wire_type type, uint64_t token)
{
	struct wire_hello hello = {
		.token = token,
		.session = peer->session,
		.max_message_size = peers->config.max_message_size,
		.mtu = (uint16_t)MAX(peer->path->device.mtu, WIRE_MIN_MTU),
		.port = peer->port,
	};

	netaddr_to_bytes(&peers->address, hello.address);
	return wire_put_hello(wire_put_header(peers->rail->ring.write, peers->header, (uint8_t)type,
					      peer_incarnation(peer)),
			      &hello);
}

static uint8_t *write_ack(const struct peers *peers, struct peer *peer)
{
	struct wire_ack ack;

	peers->listener->describe_ack(peers->listener, peer, &ack);
	return wire_put_ack(wire_put_header(peers->rail->ring.write, peers->header, WIRE_ACK,
					    peer_incarnation(peer)),
			    &ack);
}

/* Our own greeting goes first, so that a new peer answers it before it sends any data. */
static void send_one(struct peers *peers, struct peer *peer)
{
	struct tx_ring *ring = &peers->rail->ring;
	const uint8_t packet = peer->owed & (uint8_t)-peer->owed;
	const uint8_t *end;

	if (packet == PEER_OWES_HELLO) {
		end = write_greeting(peers, peer, WIRE_HELLO,
				     (uint64_t)peer->asking.nonce << 32 | peer_slot_of(peer->id));
		peer->asking.hello_end = (uint32_t)ring->head + 1;
	} else if (packet == PEER_OWES_REPLY) {
		end = write_greeting(peers, peer, WIRE_HELLO_REPLY, peer->reply_token);
	} else {
		end = write_ack(peers, peer);
	}
	peer->owed ^= packet;
	tx_ring_push(ring, &peer->path->device, end, 0, TX_KIND_CONTROL, NULL);
	peers->context->stats.tx_control_packets++;
}

void peers_send_owed(struct peers *peers)
{
	while (!list_is_empty(&peers->owed_control) && tx_room_for_control(&peers->rail->ring)) {
		struct peer *peer = container_of(peers->owed_control.next, struct peer, node);

		if (peer->owed && peer->path)
			send_one(peers, peer);
		if (!peer->owed || !peer->path)
			list_remove(&peer->node);
	}
}
