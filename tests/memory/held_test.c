#include <errno.h>

#include "tests/support/node.h"

#define MAX_HELD 4u

static struct udg_incoming held[MAX_HELD + 1];
static uint32_t held_count;
static int last_result;

static void hold(struct node *node, const struct udg_incoming *message)
{
	last_result = udg_buffer_hold(node->endpoint, message->buffer);
	if (last_result == 0)
		held[held_count++] = *message;
}

/* One at a time, since packets that arrive together may share a buffer. */
static void deliver(struct node *from, udg_peer_id peer, struct node *to, size_t length)
{
	const uint64_t received = to->received;

	node_send(from, peer, 1, length, UDG_SEND_RELIABLE);
	RUN_UNTIL(to->received > received);
}

static void hold_all_that_may_be(struct node *from, udg_peer_id peer, struct node *to)
{
	held_count = 0;
	to->on_receive = hold;
	for (uint32_t i = 0; i <= MAX_HELD; i++)
		deliver(from, peer, to, i % 2 ? 20000 : 200);
	to->on_receive = NULL;
	CHECK_EQ(held_count, MAX_HELD);
	CHECK_EQ(last_result, -ENOBUFS);
	CHECK_EQ(node_stats(to).rx_held, MAX_HELD);
}

static void check_intact_and_release(struct node *node)
{
	for (uint32_t i = 0; i < held_count; i++) {
		uint64_t number;
		uint64_t first;

		CHECK(test_payload_check(held[i].data, held[i].length, &number));
		CHECK(test_payload_check(held[0].data, held[0].length, &first));
		CHECK_EQ(number, first + i);
	}
	for (uint32_t i = 0; i < held_count; i++)
		CHECK_EQ(udg_buffer_release(node->endpoint, held[i].buffer), 0);
	CHECK_EQ(node_stats(node).rx_held, 0);
}

NODE_TEST(held_buffers_are_bounded_and_starve_no_receive)
{
	struct node *a = node_open(NULL);
	struct node *b = node_open(&(struct udg_config){ .max_held = MAX_HELD, .rx_depth = 32 });
	const udg_peer_id peer = node_connect(a, b);

	for (int round = 0; round < 2; round++) {
		hold_all_that_may_be(a, peer, b);
		for (int i = 0; i < 80; i++)
			deliver(a, peer, b, i % 8 ? 200 : 20000);
		check_intact_and_release(b);
	}
}

NODE_TEST(held_buffers_outlive_a_reset_a_rebuild_and_a_reopen)
{
	static const char *const faults[] = { "qp-error@0", "cq-error@0", "device-fatal@0" };
	struct node *a = node_open(&(struct udg_config){ .peer_timeout_ms = 20000 });
	struct node *b = node_open(&(struct udg_config){ .max_held = MAX_HELD, .fault = "" });
	const udg_peer_id peer = node_connect(a, b);

	hold_all_that_may_be(a, peer, b);
	for (uint32_t i = 0; i < 3; i++) {
		const uint64_t recoveries = node_stats(b).recoveries;

		CHECK_EQ(udg_fault_inject(b->endpoint, faults[i]), 0);
		RUN_UNTIL(node_stats(b).recoveries > recoveries);
		for (int j = 0; j < 10; j++)
			deliver(a, peer, b, 200);
	}
	CHECK_GE(node_stats(b).reopens, 1);
	check_intact_and_release(b);
	/* And close takes back those that are still out. */
	hold_all_that_may_be(a, peer, b);
}

NODE_TEST(held_messages_cannot_take_the_memory_that_reassembly_needs)
{
	struct node *a = node_open(NULL);
	struct node *b = node_open(
		&(struct udg_config){ .max_message_size = 20000, .receive_pool_bytes = 100000 });
	const udg_peer_id peer = node_connect(a, b);

	held_count = 0;
	b->on_receive = hold;
	for (uint32_t i = 0; i <= MAX_HELD; i++)
		deliver(a, peer, b, 20000);
	CHECK(held_count > 0 && last_result == -ENOBUFS);
	check_intact_and_release(b);
}
