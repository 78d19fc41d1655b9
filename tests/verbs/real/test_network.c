/* Real trouble on the network of the first guest of a pair, while it talks to the second. */
#include <errno.h>
#include <stdlib.h>

#include "tests/verbs/real/command.h"
#include "tests/verbs/real/echo.h"

#define NETDEV " dev $UDGRAM_TEST_NETDEV "
#define ADDRESS " $UDGRAM_TEST_ADDRESS/24 "

struct talk {
	struct node *node;
	udg_peer_id echo;
};

static void send_some(struct talk talk)
{
	for (int i = 0; i < 4; i++) {
		const int result = node_try_send(talk.node, talk.echo, 900, 0);

		CHECK(result == 0 || result == -EAGAIN);
	}
	nodes_run_for(10);
}

#define TALK_UNTIL(talk, condition) REPEAT_UNTIL(condition, send_some(talk))

static void run_while_talking(struct talk talk, const char *line)
{
	const pid_t command = command_start(line);

	TALK_UNTIL(talk, command_has_ended(command));
}

/* Something sent from now on comes back, and every send is accounted for. */
static void check_traffic_flows(struct talk talk)
{
	node_send_until_heard(talk.node, talk.echo, talk.node);
	node_settle(talk.node);
	CHECK(!talk.node->corrupt && !talk.node->duplicates);
}

static struct talk start_talking(uint32_t flags)
{
	struct talk talk;

	require_disposable_network();
	talk.node = node_open(
		&(struct udg_config){ .flags = flags, .resolve_timeout_ms = TEST_PATIENCE_MS });
	CHECK(!talk.node->info.faults_enabled);
	CHECK_EQ(udg_peer_add(talk.node->endpoint,
			      test_name(getenv("UDGRAM_TEST_PEER"), ECHO_PORT).text, &talk.echo),
		 0);
	check_traffic_flows(talk);
	return talk;
}

/* A starved host can hold up the cable for real, so a test looks only for the cause that it set. */
static bool has_had_fault(const struct node *node, enum udg_cause cause)
{
	for (uint32_t i = 0; i < node->event_count; i++)
		if (node->events[i].cause == cause)
			return true;
	return false;
}

/* Our listener answers, after whatever has happened to the address under it. */
static void check_newcomers_find_us(struct talk talk)
{
	node_connect(node_open(&(struct udg_config){ .resolve_timeout_ms = TEST_PATIENCE_MS }),
		     talk.node);
}

/* The packets wait in the queueing discipline, so the QP stays in RTS and completes nothing. */
static void survive_hold(uint32_t flags, uint32_t hold_ms)
{
	const struct talk talk = start_talking(flags);
	uint64_t lift_at_ms;

	run_while_talking(talk,
			  "tc qdisc add" NETDEV "root tbf rate 8bit burst 1600 limit 10000000");
	lift_at_ms = test_now_ms() + hold_ms;
	TALK_UNTIL(talk, node_stats(talk.node).stalls && test_now_ms() >= lift_at_ms);
	run_while_talking(talk, "tc qdisc del" NETDEV "root");
	check_traffic_flows(talk);
	CHECK(has_had_fault(talk.node, UDG_CAUSE_STALL));
	RUN_UNTIL(talk.node->event_counts[UDG_EVENT_RECOVERED] ==
		  talk.node->event_counts[UDG_EVENT_FAULT]);
	RUN_UNTIL(node_stats(talk.node).parked == 0);
}

NODE_TEST(a_hold_of_2_s_is_detected_and_survived)
{
	survive_hold(UDG_NO_SRQ, 2000);
}

NODE_TEST(a_hold_of_10_s_is_survived)
{
	survive_hold(0, 10000);
}

NODE_TEST(traffic_resumes_after_a_link_flap)
{
	const struct talk talk = start_talking(0);

	run_while_talking(talk, "ip link set" NETDEV "down");
	TALK_UNTIL(talk, talk.node->event_counts[UDG_EVENT_FAULT]);
	run_while_talking(talk, "ip link set" NETDEV "up");
	check_traffic_flows(talk);
	CHECK_GE(node_stats(talk.node).recoveries, 1);
	check_newcomers_find_us(talk);
}

NODE_TEST(traffic_resumes_after_the_address_returns_at_another_gid_index)
{
	const struct talk talk = start_talking(0);
	struct udg_info info = { .size = sizeof(info) };

	run_while_talking(talk, "ip address del" ADDRESS NETDEV);
	TALK_UNTIL(talk, talk.node->event_counts[UDG_EVENT_FAULT]);
	run_while_talking(talk, "ip address add" ADDRESS NETDEV);
	check_traffic_flows(talk);
	CHECK_EQ(udg_info_get(talk.node->endpoint, &info), 0);
	CHECK(info.gid_index != talk.node->info.gid_index);
	check_newcomers_find_us(talk);
}

static void flap_with_mtu(struct talk talk, const char *line)
{
	const uint64_t reopens = node_stats(talk.node).reopens;

	run_while_talking(talk, line);
	TALK_UNTIL(talk, node_stats(talk.node).reopens > reopens);
	check_traffic_flows(talk);
}

#define FLAP_WITH_MTU(mtu) "ip link set" NETDEV "down mtu " mtu "; ip link set" NETDEV "up"

NODE_TEST(a_port_that_returns_with_another_mtu_is_reopened)
{
	const struct talk talk = start_talking(0);

	flap_with_mtu(talk, FLAP_WITH_MTU("1500"));
	CHECK_LE(node_peer_info(talk.node, talk.echo).max_datagram_size, 1024);
	flap_with_mtu(talk, FLAP_WITH_MTU("4500"));
	check_newcomers_find_us(talk);
}

NODE_TEST(another_address_on_the_port_is_no_fault)
{
	const struct talk talk = start_talking(0);

	run_while_talking(talk, "for step in add del; do ip address $step 198.51.100.1/24" NETDEV
				"; done");
	check_traffic_flows(talk);
	CHECK(!has_had_fault(talk.node, UDG_CAUSE_ADDRESS_CHANGE));
}

NODE_TEST(traffic_resumes_after_the_peer_process_restarts)
{
	const struct talk talk = start_talking(0);

	node_send(talk.node, talk.echo, 1, ECHO_FATAL_LENGTH, 0);
	TALK_UNTIL(talk, talk.node->event_counts[UDG_EVENT_PEER_RESTARTED]);
	check_traffic_flows(talk);
}

/*
 * This must come last. Soft-RoCE cannot take a device away from a process, and librdmacm keeps its
 * own context open, so the removal ends only when this program does.
 */
NODE_TEST(the_removal_of_the_device_is_noticed)
{
	const struct talk talk = start_talking(0);

	command_start("rdma link del $UDGRAM_TEST_DEVICE");
	TALK_UNTIL(talk, has_had_fault(talk.node, UDG_CAUSE_DEVICE_FATAL));
}
