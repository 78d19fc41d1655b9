/* A raw endpoint that speaks the wire format by hand, so that a test can get it wrong. */
#ifndef UDGRAM_TESTS_CONFORMANCE_MOCK_PEER_H
#define UDGRAM_TESTS_CONFORMANCE_MOCK_PEER_H

#include "tests/support/node.h"
#include "transport/wire/wire.h"

struct mock_peer {
	struct node *node;
	struct node *target;
	udg_peer_id peer; /* the target, to the mock */
	struct wire_header header;
	uint64_t target_incarnation;
	uint32_t target_session;
	struct wire_packet last_message; /* its pointers are stale */
	uint32_t message_packets;
	uint8_t packet[4096];
};

udg_peer_id node_add_raw(struct node *from, const struct node *to);

/* Greets the target, and answers its greetings from then on. */
void mock_open(struct mock_peer *mock, struct node *target);

/* Starts a packet to the target, and returns where its body goes. */
uint8_t *mock_begin(struct mock_peer *mock, uint8_t type);
void mock_send(struct mock_peer *mock, const uint8_t *end);

/* Sends a good datagram and waits for it, so all that was sent before has been dealt with. */
void mock_sync(struct mock_peer *mock);

#endif
