#include "tests/conformance/mock_peer.h"

#include <errno.h>

#define INCARNATION UINT64_C(0x8000000000001234)
#define SYNC_LENGTH 77u

udg_peer_id node_add_raw(struct node *from, const struct node *to)
{
	struct udg_raw_address address = { .size = sizeof(address) };
	udg_peer_id peer = 0;

	CHECK_EQ(udg_raw_address_get(to->endpoint, &address), 0);
	CHECK_EQ(udg_peer_add_raw(from->endpoint, &address, &peer), 0);
	return peer;
}

static void greet(struct mock_peer *mock, enum wire_type type, uint64_t token)
{
	const struct wire_hello hello = { .token = token,
					  .session = 1,
					  .max_message_size = UDG_MESSAGE_MAX,
					  .mtu = (uint16_t)mock->node->info.mtu,
					  .port = (uint16_t)mock->target->info.port };
	uint8_t packet[WIRE_HEADER_SIZE + WIRE_HELLO_SIZE];

	wire_put_hello(
		wire_put_header(packet, mock->header, (uint8_t)type, mock->target_incarnation),
		&hello);
	(void)udg_send(mock->node->endpoint, mock->peer, packet, sizeof(packet), 0);
}

static void take_packet(struct node *node, const struct udg_incoming *message)
{
	struct mock_peer *mock = node->context;
	struct wire_packet packet;

	if (wire_parse(message->data, (uint32_t)message->length, &packet) != WIRE_VALID)
		return;
	if (packet.type == WIRE_HELLO) {
		mock->target_incarnation = packet.source;
		greet(mock, WIRE_HELLO_REPLY, packet.hello.token);
	} else if (packet.type == WIRE_HELLO_REPLY) {
		mock->target_incarnation = packet.source;
		mock->target_session = packet.hello.session;
	} else if (packet.type != WIRE_ACK) {
		mock->last_message = packet;
		mock->message_packets++;
	}
}

/* A header must name a port, and a raw endpoint has none without rdma_cm. */
static uint16_t port_to_claim(const struct node *node)
{
	struct node *holder;

	if (node->info.port)
		return (uint16_t)node->info.port;
	holder = node_open(&(struct udg_config){ .backend = UDG_BACKEND_UDP });
	holder->paused = true;
	return (uint16_t)holder->info.port;
}

void mock_open(struct mock_peer *mock, struct node *target)
{
	struct node *node = node_open(&(struct udg_config){ .flags = UDG_RAW });

	*mock = (struct mock_peer){
		.node = node,
		.target = target,
		.peer = node_add_raw(node, target),
		.header = wire_header_make(port_to_claim(node), 0, INCARNATION),
	};
	node->on_receive = take_packet;
	node->context = mock;
	greet(mock, WIRE_HELLO, 1);
	RUN_UNTIL(mock->target_session);
}

uint8_t *mock_begin(struct mock_peer *mock, uint8_t type)
{
	return wire_put_header(mock->packet, mock->header, type, mock->target_incarnation);
}

void mock_send(struct mock_peer *mock, const uint8_t *end)
{
	const size_t length = (size_t)(end - mock->packet);
	int result;

	RUN_UNTIL((result = udg_send(mock->node->endpoint, mock->peer, mock->packet, length, 0)) !=
		  -EAGAIN);
	CHECK_EQ(result, 0);
	nodes_turn(0);
}

void mock_sync(struct mock_peer *mock)
{
	uint8_t *body = mock_begin(mock, WIRE_DATA);

	mock->target->last.length = 0;
	test_payload_fill(body, SYNC_LENGTH, 0);
	mock_send(mock, body + SYNC_LENGTH);
	RUN_UNTIL(mock->target->last.length == SYNC_LENGTH);
}
