/* Peers that are absent, silent, restarted, rebuilt, removed or evicted. */
#include <errno.h>

#include "tests/support/node.h"

#define PEER_TIMEOUT_MS (test_on_verbs() ? 600u : 200u)

static void trickle_until(struct node *node, udg_peer_id peer, enum udg_event_type type)
{
	REPEAT_UNTIL(node->event_counts[type] > 0,
		     ((void)node_try_send(node, peer, 64, 0), nodes_run_for(10)));
	CHECK_EQ(node_event(node, type)->peer, peer);
}

NODE_TEST(a_peer_named_twice_has_one_id_and_a_removed_id_stays_stale)
{
	struct node *a = node_open(NULL);
	struct node *b = node_open(NULL);
	const udg_peer_id peer = node_connect(a, b);
	udg_peer_id listed[2];

	CHECK_EQ(node_add(a, b), peer);
	CHECK_EQ(udg_peer_list(a->endpoint, listed, 2), 1);
	CHECK_EQ(listed[0], peer);
	CHECK_EQ(udg_peer_remove(a->endpoint, peer), 0);
	CHECK(node_add(a, b) != peer);
	CHECK_EQ(udg_peer_remove(a->endpoint, peer), -ENOENT);
	CHECK_EQ(node_try_send(a, peer, 64, 0), -ENOENT);
	node_send_until_heard(a, node_add(a, b), b);
}

NODE_TEST(an_absent_peer_is_unreachable_and_is_found_once_it_starts)
{
	struct node *a = node_open(&(struct udg_config){ .resolve_timeout_ms = PEER_TIMEOUT_MS });
	struct node *gone = node_open(NULL);
	udg_peer_id peer;

	node_close(gone);
	peer = node_add(a, gone);
	REPEAT_UNTIL(node_try_send(a, peer, 64, 0) == -EAGAIN, CHECK_LE(a->next_number, 1024));
	RUN_UNTIL(a->event_counts[UDG_EVENT_PEER_UNREACHABLE] == 1 && a->writable_calls > 0);
	node_settle(a);
	CHECK_EQ(node_stats(a).tx_failed, a->next_number);
	CHECK_EQ(a->last_sent.error, -EHOSTUNREACH);
	CHECK_EQ(node_peer_info(a, peer).state, UDG_PEER_UNREACHABLE);
	CHECK_CONTAINS(a->log, gone->info.address);
	node_send_until_heard(a, peer,
			      node_open(&(struct udg_config){ .bind = gone->info.address }));
}

NODE_TEST(a_peer_that_never_answers_is_unreachable_and_the_log_suggests_why)
{
	struct node *a = node_open(
		&(struct udg_config){ .backend = UDG_BACKEND_UDP, .resolve_timeout_ms = 200 });
	struct node *b = node_open(NULL);

	b->paused = true;
	node_add(a, b);
	RUN_UNTIL(a->event_counts[UDG_EVENT_PEER_UNREACHABLE] == 1);
	CHECK_CONTAINS(a->log, "firewall");
}

NODE_TEST(a_silent_peer_is_told_apart_from_a_local_stall)
{
	struct node *a = node_open(&(struct udg_config){ .fault = "",
							 .peer_timeout_ms = PEER_TIMEOUT_MS,
							 .stall_timeout_ms = 2 * PEER_TIMEOUT_MS });
	struct node *b = node_open(NULL);
	const udg_peer_id peer = node_connect(a, b);

	CHECK_EQ(udg_fault_inject(a->endpoint, "stall@0"), 0);
	REPEAT_UNTIL(a->event_counts[UDG_EVENT_RECOVERED] == 1,
		     ((void)node_try_send(a, peer, 64, 0), nodes_run_for(10)));
	node_send_until_heard(a, peer, b);
	CHECK_EQ(a->event_counts[UDG_EVENT_PEER_SILENT], 0);

	b->paused = true;
	trickle_until(a, peer, UDG_EVENT_PEER_SILENT);
	CHECK_EQ(node_peer_info(a, peer).state, UDG_PEER_SILENT);
	b->paused = false;
	RUN_UNTIL(a->event_counts[UDG_EVENT_PEER_RETURNED] == 1);
	CHECK_EQ(node_peer_info(a, peer).state, UDG_PEER_READY);
	CHECK_EQ(node_stats(a).peer_silences, 1);
	CHECK_EQ(a->event_counts[UDG_EVENT_FAULT], 1);
}

NODE_TEST(a_peer_that_only_listens_is_not_silent)
{
	struct node *a = node_open(&(struct udg_config){ .peer_timeout_ms = PEER_TIMEOUT_MS });
	const udg_peer_id peer = node_connect(a, node_open(NULL));

	for (uint32_t i = 0; i < 20; i++) {
		node_send(a, peer, 1, 64, 0);
		nodes_run_for(PEER_TIMEOUT_MS / 10);
	}
	CHECK_EQ(a->event_counts[UDG_EVENT_PEER_SILENT], 0);
}

NODE_TEST(a_restarted_peer_is_followed_and_gets_nothing_meant_for_the_old_one)
{
	struct node *a = node_open(&(struct udg_config){ .peer_timeout_ms = PEER_TIMEOUT_MS });
	struct node *old = node_open(NULL);
	const udg_peer_id peer = node_connect(a, old);
	struct node *b;

	node_send_until_heard(a, peer, old);
	node_close(old);
	b = node_open(&(struct udg_config){ .bind = old->info.address });
	node_send(a, peer, 1, 333, 0);
	trickle_until(a, peer, UDG_EVENT_PEER_RESTARTED);
	node_send_until_heard(a, peer, b);
	CHECK_EQ(node_stats(b).rx_bytes, 64 * b->received);
}

static void rebuild(struct node *node, const char *spec)
{
	CHECK_EQ(udg_fault_inject(node->endpoint, spec), 0);
}

static void check_both_ways(struct node *a, udg_peer_id to_b, struct node *b, udg_peer_id to_a)
{
	node_send_until_heard(a, to_b, b);
	node_send_until_heard(b, to_a, a);
	CHECK_EQ(a->last.peer, to_b);
	CHECK_EQ(b->last.peer, to_a);
	CHECK_EQ(a->event_counts[UDG_EVENT_PEER_RESTARTED] +
			 b->event_counts[UDG_EVENT_PEER_RESTARTED],
		 0);
}

NODE_TEST(peers_follow_a_rebuild_even_unannounced_or_on_both_sides_at_once)
{
	const struct udg_config config = { .fault = "", .peer_timeout_ms = PEER_TIMEOUT_MS };
	struct node *a = node_open(&config);
	struct node *b = node_open(&config);
	const udg_peer_id to_b = node_connect(a, b);
	udg_peer_id to_a;

	node_send_until_heard(a, to_b, b);
	to_a = b->last.peer;

	rebuild(b, "cq-error@0");
	RUN_UNTIL(node_stats(b).recoveries == 1);
	check_both_ways(a, to_b, b, to_a);

	rebuild(b, "cq-error@0,drop=100%");
	RUN_UNTIL(node_stats(b).recoveries == 2);
	nodes_run_for(50);
	rebuild(b, "drop=0");
	check_both_ways(a, to_b, b, to_a);

	rebuild(a, "cq-error@0");
	rebuild(b, "device-fatal@0");
	RUN_UNTIL(node_stats(a).recoveries == 1 && node_stats(b).recoveries == 3);
	check_both_ways(a, to_b, b, to_a);
}

NODE_TEST(strangers_are_evicted_to_make_room_and_named_peers_never)
{
	struct node *hub = node_open(&(struct udg_config){ .max_peers = 3 });
	struct node *named = node_open(NULL);
	const udg_peer_id kept = node_connect(hub, named);
	udg_peer_id more;

	for (uint32_t i = 0; i < 4; i++) {
		struct node *stranger = node_open(NULL);

		node_send_until_heard(stranger, node_add(stranger, hub), hub);
		node_close(stranger);
		hub->last_number = 0;
		CHECK_LE(node_stats(hub).peers, 3);
	}
	CHECK_GE(node_stats(hub).peers_evicted, 2);
	CHECK_EQ(node_try_send(hub, node_event(hub, UDG_EVENT_PEER_EVICTED)->peer, 64, 0), -ENOENT);
	node_send_until_heard(hub, kept, named);

	node_add(hub, node_open(NULL));
	node_add(hub, node_open(NULL));
	CHECK_EQ(udg_peer_add(hub->endpoint, node_open(NULL)->info.address, &more), -ENOSPC);
	CHECK_CONTAINS(udg_last_error(hub->endpoint), "max_peers");
}
