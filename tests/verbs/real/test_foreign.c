/* A raw endpoint and the example programs of rdma-core, unmodified. */
#include <errno.h>

#include "tests/verbs/real/command.h"

/* The programs' own defaults. */
#define UDADDY_PORT 7174
#define COUNT 10u
#define SIZE 100u

#define GROUP "239.77.0.1"

static struct node *open_raw(uint32_t port)
{
	const struct test_name bind = test_name(test_address(), port);

	return node_open(&(struct udg_config){
		.flags = UDG_RAW, .bind = bind.text, .resolve_timeout_ms = TEST_PATIENCE_MS });
}

/* udaddy takes the QPN to reply to from the immediate data. */
static void send_with_qpn(struct node *node, udg_peer_id peer)
{
	static const uint8_t payload[SIZE];
	struct udg_raw_address self = { .size = sizeof(self) };
	struct udg_outgoing message = {
		.peer = peer, .data = payload, .length = SIZE, .flags = UDG_SEND_IMMEDIATE
	};

	CHECK_EQ(udg_raw_address_get(node->endpoint, &self), 0);
	message.immediate = self.qpn;
	for (uint32_t i = 0; i < COUNT; i++) {
		int result;

		RUN_UNTIL((result = udg_send_message(node->endpoint, &message)) != -EAGAIN);
		CHECK_EQ(result, 0);
	}
}

static void check_heard_from_udaddy(const struct node *node)
{
	CHECK_EQ(node->received, COUNT);
	CHECK_EQ(node->last.length, SIZE);
	CHECK(node->last.flags & UDG_INCOMING_IMMEDIATE);
}

NODE_TEST(a_raw_client_trades_messages_with_a_udaddy_server)
{
	const pid_t server = command_start("udaddy -b $UDGRAM_TEST_ADDRESS");
	struct node *node = open_raw(0);
	udg_peer_id peer;

	CHECK_EQ(udg_peer_add(node->endpoint, test_name(test_address(), UDADDY_PORT).text, &peer),
		 0);
	RUN_UNTIL(node_peer_info(node, peer).state == UDG_PEER_READY);
	send_with_qpn(node, peer);
	RUN_UNTIL(command_has_ended(server));
	RUN_UNTIL(node->received >= COUNT);
	check_heard_from_udaddy(node);
	CHECK_EQ(node->last.peer, peer);
}

NODE_TEST(a_raw_server_trades_messages_with_a_udaddy_client)
{
	struct node *node = open_raw(UDADDY_PORT);
	const pid_t client = command_start("udaddy -s $UDGRAM_TEST_ADDRESS");

	RUN_UNTIL(node->received >= COUNT);
	send_with_qpn(node, node->last.peer);
	RUN_UNTIL(command_has_ended(client));
	check_heard_from_udaddy(node);
}

static void send_one_and_pause(struct node *node, udg_peer_id group)
{
	node_send(node, group, 1, SIZE, 0);
	nodes_run_for(20);
}

NODE_TEST(mckey_hears_a_raw_endpoint)
{
	const pid_t receiver = command_start("mckey -m " GROUP " -b $UDGRAM_TEST_ADDRESS");
	struct node *node = open_raw(0);
	const udg_peer_id group = node_join(node, GROUP ":1", 0);

	REPEAT_UNTIL(command_has_ended(receiver), send_one_and_pause(node, group));
	CHECK_EQ(node->received, 0); /* not itself */
}

NODE_TEST(a_raw_endpoint_hears_mckey)
{
	struct node *node = open_raw(0);
	const udg_peer_id group = node_join(node, GROUP ":1", 0);

	command_run("mckey -s -m " GROUP " -b $UDGRAM_TEST_ADDRESS");
	RUN_UNTIL(node->received >= COUNT);
	CHECK(node->last.group == group && node->last.length == SIZE);
}
