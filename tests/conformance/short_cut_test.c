/* The short cuts of the data path must keep every promise that the long way does. */
#include <errno.h>
#include <string.h>

#include "tests/support/node.h"

#define BURST 24u
#define LENGTH 64u

static uint8_t cookies[4096];
static size_t next_cookie;

static void expect_next_cookie(struct node *node, const struct udg_sent *sent)
{
	(void)node;
	CHECK(sent->cookie == &cookies[next_cookie]);
	CHECK_EQ(sent->length, next_cookie++ % 100);
}

/* A message in parts is not plain, so its outcome comes by another way. */
NODE_TEST(outcomes_of_plain_and_other_datagrams_come_in_the_order_of_sending)
{
	struct node *a = node_open(NULL);
	struct node *b = node_open(NULL);
	const udg_peer_id peer = node_connect(a, b);

	next_cookie = 0;
	a->on_sent = expect_next_cookie;
	for (size_t i = 0; i < sizeof(cookies); i++) {
		const struct iovec part = { cookies, i % 100 };
		const bool is_plain = i % 7 != 0;
		const struct udg_outgoing message = { .peer = peer,
						      .data = cookies,
						      .length = is_plain ? i % 100 : 0,
						      .flags = i % 3 ? UDG_SEND_MORE : 0,
						      .iov = &part,
						      .iov_count = !is_plain,
						      .cookie = &cookies[i] };
		int result;

		RUN_UNTIL((result = udg_send_message(a->endpoint, &message)) != -EAGAIN);
		CHECK_EQ(result, 0);
	}
	node_settle(a);
	CHECK_EQ(next_cookie, sizeof(cookies));
}

/* It has no on_sent, which every node has. */
static struct udg_endpoint *open_counting_sender(const char *fault, const struct node *to,
						 udg_peer_id *peer)
{
	const struct udg_config config =
		test_config(&(struct udg_config){ .flags = UDG_NO_OFFLOAD, .fault = fault });
	struct udg_endpoint *endpoint;

	CHECK_EQ(udg_open(&config, &endpoint, NULL), 0);
	CHECK_EQ(udg_peer_add(endpoint, to->info.address, peer), 0);
	return endpoint;
}

static struct udg_stats run_sender(struct udg_endpoint *sender)
{
	struct udg_stats stats = { .size = sizeof(stats) };

	CHECK_GE(udg_process(sender, 0), 0);
	CHECK_EQ(udg_stats_get(sender, &stats), 0);
	return stats;
}

/* Returns how many of the burst were taken. */
static uint64_t send_reliable_burst(struct udg_endpoint *sender, udg_peer_id peer, uint64_t first)
{
	uint8_t payloads[BURST][LENGTH];
	struct udg_outgoing burst[BURST];
	int result;

	for (uint32_t i = 0; i < BURST; i++) {
		test_payload_fill(payloads[i], LENGTH, first + i);
		burst[i] = (struct udg_outgoing){ .peer = peer,
						  .data = payloads[i],
						  .length = LENGTH,
						  .flags = UDG_SEND_RELIABLE };
	}
	result = udg_send_burst(sender, burst, BURST);
	CHECK(result > 0 || result == -EAGAIN);
	return result > 0 ? (uint64_t)result : 0;
}

NODE_TEST(bursts_of_short_reliable_messages_arrive_once_and_in_order_despite_loss)
{
	struct node *b = node_open(NULL);
	udg_peer_id peer;
	struct udg_endpoint *a = open_counting_sender("drop=3%,dup=3%,reorder=3%", b, &peer);
	uint64_t sent = 0;

	while (sent < 5000) {
		sent += send_reliable_burst(a, peer, sent);
		run_sender(a);
		nodes_turn(0);
	}
	RUN_UNTIL(run_sender(a).tx_ok == sent);
	CHECK_EQ(b->received, sent);
	CHECK_EQ(b->corrupt + b->duplicates + b->reordered, 0);
	CHECK_EQ(b->last.flags, UDG_INCOMING_RELIABLE);
	udg_close(a);
}

NODE_TEST(reliable_bursts_that_are_cut_short_count_each_message_by_its_own_fate)
{
	struct node *b = node_open(NULL);
	udg_peer_id peer;
	struct udg_endpoint *a = open_counting_sender(NULL, b, &peer);
	const uint64_t acknowledged = send_reliable_burst(a, peer, 0);
	uint64_t sent = acknowledged;
	struct udg_stats before;
	struct udg_stats after;

	RUN_UNTIL(run_sender(a).tx_ok == acknowledged);
	before = run_sender(a);
	/* The receiver gets no turn, so the window closes in the middle of some burst. */
	for (uint32_t i = 0; i < 40; i++)
		sent += send_reliable_burst(a, peer, sent);
	CHECK_EQ(udg_peer_remove(a, peer), 0);
	CHECK_EQ(udg_flush(a, 30000), 0);
	after = run_sender(a);
	CHECK_EQ(after.tx_ok, acknowledged);
	CHECK_EQ(after.tx_unknown, after.tx_packets - before.tx_packets);
	CHECK_EQ(after.tx_failed, sent - acknowledged - after.tx_unknown);
	udg_close(a);
}
