/* Two hosts with two ports each, on the default timeouts. */
#include "tests/sim/scenarios/scenario.h"

#define INTERVAL_NS NS_PER_MS

static uint32_t rail_in_use(const struct flow *flow)
{
	struct udg_peer_info info = { .size = sizeof(info) };

	CHECK_EQ(udg_peer_info_get(flow->sender->endpoint, flow->peer, &info), 0);
	return info.rail;
}

/* Sends a message each `interval_ns`, and returns the longest time in which none arrived. */
static uint64_t longest_gap(struct flow *flow, uint32_t flags, uint64_t interval_ns,
			    uint64_t duration_ns)
{
	const uint64_t start_ns = world.now_ns;
	uint64_t longest_ns = 0;

	while (world.now_ns - start_ns < duration_ns) {
		app_send(flow, (struct batch){ .count = 1, .length = 64, .flags = flags });
		world_run_for(interval_ns);
		longest_ns = MAX(longest_ns, world.now_ns - MAX(flow->delivered_ns, start_ns));
	}
	return longest_ns;
}

static struct pair start_with_two_ports(uint32_t flags)
{
	struct pair pair = pair_add();

	cluster_add_rails(pair.a, RAILS_SECOND_PORT, &usual_quirks, NULL);
	cluster_add_rails(pair.b, RAILS_SECOND_PORT, &usual_quirks, NULL);
	pair_connect(&pair);
	longest_gap(pair.flow, flags, INTERVAL_NS, NS_PER_S);
	CHECK_EQ(rail_in_use(pair.flow), 0);
	return pair;
}

static void check_move(bool at_far_end, enum fault fault, uint32_t flags, uint64_t limit_ns)
{
	const struct pair pair = start_with_two_ports(flags);

	fault_start(at_far_end ? &pair.b->machine : &pair.a->machine, fault, FOR_GOOD);
	CHECK_LE(longest_gap(pair.flow, flags, INTERVAL_NS, 2 * PEER_TIMEOUT_NS), limit_ns);
	CHECK_EQ(rail_in_use(pair.flow), 1);
	CHECK_EQ(events(pair.a, UDG_EVENT_PATH_CHANGED), 1);
	CHECK_EQ(events(pair.a, UDG_EVENT_PEER_SILENT), 0);
	if (flags & UDG_SEND_RELIABLE)
		CHECK_EQ(pair.flow->delivered, pair.flow->accepted);
}

SCENARIO(traffic_leaves_a_port_as_soon_as_it_is_down)
{
	check_move(false, FAULT_PORT_DOWN, UDG_SEND_RELIABLE, 5 * NS_PER_MS);
}

SCENARIO(reliable_traffic_leaves_a_silent_path_within_100_ms)
{
	check_move(true, FAULT_CUT_OFF, UDG_SEND_RELIABLE, 100 * NS_PER_MS);
}

SCENARIO(reliable_traffic_leaves_a_path_that_loses_its_acknowledgements)
{
	check_move(true, FAULT_MUTE, UDG_SEND_RELIABLE, 100 * NS_PER_MS);
}

SCENARIO(datagrams_leave_a_silent_path_in_about_a_stall_timeout)
{
	check_move(true, FAULT_CUT_OFF, 0, DETECTION_LIMIT_NS + 30 * NS_PER_MS);
}

SCENARIO(datagrams_leave_a_stalled_queue_in_about_a_stall_timeout)
{
	check_move(false, FAULT_LINK_HELD, 0, DETECTION_LIMIT_NS + 30 * NS_PER_MS);
}

SCENARIO(ten_minutes_of_random_loss_move_nothing)
{
	const struct pair pair = start_with_two_ports(UDG_SEND_RELIABLE);

	fabric.loss_percent = 1;
	fault_start(&pair.a->machine, FAULT_LOSS, FOR_GOOD);
	longest_gap(pair.flow, UDG_SEND_RELIABLE, 20 * NS_PER_MS, 600 * NS_PER_S);
	CHECK_GE(stats_of(pair.a).tx_retransmits, 100);
	CHECK_EQ(stats_of(pair.a).path_moves, 0);
}

SCENARIO(a_peer_that_is_merely_busy_moves_nothing)
{
	const struct pair pair = start_with_two_ports(UDG_SEND_RELIABLE);

	for (uint32_t i = 0; i < 50; i++) {
		process_stop(pair.b->process, random_scale(5 * NS_PER_MS, NS_PER_S));
		longest_gap(pair.flow, UDG_SEND_RELIABLE, 20 * NS_PER_MS, 1200 * NS_PER_MS);
	}
	CHECK_EQ(stats_of(pair.a).path_moves, 0);
}

SCENARIO(each_flap_doubles_the_wait_before_traffic_returns)
{
	const struct pair pair = start_with_two_ports(UDG_SEND_RELIABLE);

	for (uint64_t hold_ns = NS_PER_S; hold_ns <= 8 * NS_PER_S; hold_ns *= 2) {
		fault_start(&pair.a->machine, FAULT_PORT_DOWN, 100 * NS_PER_MS);
		longest_gap(pair.flow, UDG_SEND_RELIABLE, 10 * NS_PER_MS, hold_ns);
		CHECK_EQ(rail_in_use(pair.flow), 1);
		longest_gap(pair.flow, UDG_SEND_RELIABLE, 10 * NS_PER_MS, 950 * NS_PER_MS);
		CHECK_EQ(rail_in_use(pair.flow), 0);
	}
}

SCENARIO(a_dead_standby_is_reported_before_it_is_needed)
{
	const struct pair pair = start_with_two_ports(0);

	fault_start(pair.b->machine.ports[1], FAULT_CUT_OFF, 2 * PEER_TIMEOUT_NS);
	longest_gap(pair.flow, 0, 10 * NS_PER_MS, PEER_TIMEOUT_NS + NS_PER_S);
	CHECK_EQ(events(pair.a, UDG_EVENT_PATH_DOWN), 1);
	CHECK_EQ(latest(pair.a, UDG_EVENT_PATH_DOWN)->rail, 1);
	longest_gap(pair.flow, 0, 10 * NS_PER_MS, 2 * PEER_TIMEOUT_NS);
	CHECK_EQ(events(pair.a, UDG_EVENT_PATH_UP), 1);
	CHECK_EQ(stats_of(pair.a).path_moves, 0);
}

SCENARIO(a_peer_that_restarts_is_found_although_its_name_leads_nowhere)
{
	const struct pair pair = start_with_two_ports(UDG_SEND_RELIABLE);

	fault_start(&pair.b->machine, FAULT_CUT_OFF, FOR_GOOD);
	longest_gap(pair.flow, UDG_SEND_RELIABLE, 10 * NS_PER_MS, NS_PER_S);
	process_close(pair.b->process);
	app_start(pair.b);
	longest_gap(pair.flow, UDG_SEND_RELIABLE, 10 * NS_PER_MS, NS_PER_S);
	CHECK_EQ(events(pair.a, UDG_EVENT_PEER_RESTARTED), 1);
	CHECK_GE(pair.b->process->app->received, 50);
}

SCENARIO(a_path_that_narrows_in_mid_message_delivers_it_within_a_second)
{
	const struct pair pair = pair_start();

	app_send(pair.flow,
		 (struct batch){ .count = 8, .length = 16 * KIB, .flags = UDG_SEND_RELIABLE });
	RUN_UNTIL(pair.flow->delivered > 2, NS_PER_S);
	fault_start(&pair.b->machine, FAULT_NARROW, FOR_GOOD);
	RUN_UNTIL(pair.flow->delivered == 9, NS_PER_S);
	CHECK_GE(stats_of(pair.a).mtu_changes, 1);
}
