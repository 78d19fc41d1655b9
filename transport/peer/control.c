#include "transport/peer/control.h"

void control_owe(struct peers *peers, struct peer *peer, struct path *path, uint32_t owed)
{
	peers->acks_owed += (owed & ~path->owed & PATH_OWES_ACK) != 0;
	path->owed |= (uint8_t)owed;
	if (unlikely(!path->ah || path->ah_is_stale))
		path_prepare(path, peer->id, &peers->last_job);
	if (path->owed && path->ah && !list_is_linked(&path->node)) {
		list_append(&peers->owing[path->rail->index], &path->node);
		peers->owing_rails |= 1u << path->rail->index;
	}
}

void control_forgive(struct peers *peers, struct path *path, uint32_t owed)
{
	peers->acks_owed -= (owed & path->owed & PATH_OWES_ACK) != 0;
	path->owed &= (uint8_t)~owed;
	if (!path->owed)
		list_remove(&path->node);
}

bool control_owe_ack(struct peers *peers, struct peer *peer, struct path *path)
{
	if (unlikely(!path || !path->ah || !rail_is_working(path->rail)))
		path = peer->path ? peer->path : path ? path : peer->paths;
	if (!path)
		return false;
	if (!(path->owed & PATH_OWES_ACK)) {
		peer_for_each_path(other, peer)
			control_forgive(peers, other, PATH_OWES_ACK);
		control_owe(peers, peer, path, PATH_OWES_ACK);
	}
	return path->ah != NULL;
}

/* A greeting is for whoever has the port now. Its session is for the incarnation that it names. */
static uint8_t *write_greeting(const struct peers *peers, const struct peer *peer,
			       const struct path *path, enum wire_type type, uint64_t token)
{
	struct wire_hello hello = {
		.token = token,
		.session = peer->session,
		.max_message_size = peers->config.max_message_size,
		.mtu = (uint16_t)MAX(path->ah->device.mtu, WIRE_MIN_MTU),
		.port = peer->remote_port ? peer->remote_port : peer->port,
	};

	netaddr_to_bytes(&rail_device(path->rail)->identity.bound, hello.address);
	return wire_put_hello(wire_put_header(path->rail->ring.write, peers->header, (uint8_t)type,
					      peer_incarnation(peer)),
			      &hello);
}

static uint8_t *write_ack(const struct peers *peers, struct peer *peer, const struct path *path)
{
	struct wire_ack ack;

	peers->listener->describe_ack(peers->listener, peer, path->rail, &ack);
	return wire_put_ack(wire_put_header(path->rail->ring.write, peers->header, WIRE_ACK,
					    peer_incarnation(peer)),
			    &ack);
}

/* Our own greeting goes first, so that a new peer answers it before it sends any data. */
static void send_one(struct peers *peers, struct path *path)
{
	struct peer *peer = peer_table_get(&peers->table, path->ah->tag);
	struct tx_ring *ring = &path->rail->ring;
	const uint8_t kind = path->owed & (uint8_t)-path->owed;
	const uint8_t *end;

	if (kind == PATH_OWES_HELLO) {
		end = write_greeting(peers, peer, path, WIRE_HELLO,
				     (uint64_t)path->nonce << 32 | peer_slot_of(peer->id));
		path->hello_end = (uint32_t)ring->head + 1;
	} else if (kind == PATH_OWES_REPLY) {
		end = write_greeting(peers, peer, path, WIRE_HELLO_REPLY, path->reply_token);
	} else {
		end = write_ack(peers, peer, path);
	}
	control_forgive(peers, path, kind);
	tx_ring_push(ring, &path->ah->device, end, 0, TX_KIND_CONTROL, NULL);
	peers->context->stats.tx_control_packets++;
}

void control_send(struct peers *peers)
{
	rails_for_each(rail, peers->rails) {
		const struct list *owing = &peers->owing[rail->index];

		while (!list_is_empty(owing) && tx_room_for_control(&rail->ring))
			send_one(peers, container_of(owing->next, struct path, node));
		if (list_is_empty(owing))
			peers->owing_rails &= ~(1u << rail->index);
	}
}
