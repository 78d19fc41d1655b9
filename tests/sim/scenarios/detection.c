/* What is a stall and what is not. */
#include "tests/sim/scenarios/scenario.h"

SCENARIO(slow_trickle_into_a_dead_queue_is_caught_long_before_it_fills)
{
	const struct pair pair = pair_start();
	uint64_t stopped_ns;

	CHECK_EQ(pair.a->process->info.tx_depth, 128);
	trickle(pair.flow, NS_PER_S / 2, 10 * NS_PER_S);
	fault_start(&pair.a->machine, FAULT_STALL, FOR_GOOD);
	stopped_ns = world.now_ns;
	trickle(pair.flow, NS_PER_S / 2, 100 * NS_PER_S);

	CHECK_EQ(events(pair.a, UDG_EVENT_FAULT), 1);
	CHECK_EQ(latest(pair.a, UDG_EVENT_FAULT)->cause, UDG_CAUSE_STALL);
	CHECK_GE(latest(pair.a, UDG_EVENT_FAULT)->time_ns, stopped_ns + STALL_TIMEOUT_NS);
	CHECK_LE(latest(pair.a, UDG_EVENT_FAULT)->time_ns, stopped_ns + DETECTION_LIMIT_NS);
	CHECK_LE(stats_of(pair.a).max_tx_outstanding, 4);
	CHECK_EQ(latest(pair.a, UDG_EVENT_RECOVERED)->step, UDG_STEP_RESET);
	CHECK_GE(pair.flow->delivered, pair.flow->accepted - 1);
}

SCENARIO(full_queue_stops_and_what_was_never_posted_survives)
{
	const struct pair pair = pair_start();

	fault_start(&pair.a->machine, FAULT_STALL, FOR_GOOD);
	send_plain(pair.flow, 5000);
	CHECK(pair.a->process->app->blocked);
	cluster_settle(SETTLE_NS);

	CHECK_EQ(pair.flow->accepted, 5001);
	CHECK_LE(pair.flow->outcomes[UDG_OUTCOME_UNKNOWN], pair.a->process->info.tx_depth);
	CHECK_EQ(pair.flow->outcomes[UDG_OUTCOME_FAILED], 0);
	CHECK_EQ(stats_of(pair.a).stalls, 1);
}

SCENARIO(only_one_probe_is_out)
{
	struct pair pair = pair_add();
	uint64_t probes;

	pair.a->config.flags = UDG_NO_RECOVERY;
	pair_connect(&pair);
	probes = pair.a->machine.counts.probes;
	fault_start(&pair.a->machine, FAULT_STALL, FOR_GOOD);
	trickle(pair.flow, NS_PER_S / 2, 200 * NS_PER_S);

	CHECK_LE(pair.a->machine.counts.probes - probes, 1);
	CHECK_EQ(events(pair.a, UDG_EVENT_FAULT), 1);
	CHECK_EQ(stats_of(pair.a).resets, 0);
}

SCENARIO(unsignalled_tail_is_completed_and_is_not_a_stall)
{
	const struct pair pair = pair_start();

	for (uint32_t count = 1; count <= 40; count++) {
		send_plain(pair.flow, count);
		world_run_for(STALL_TIMEOUT_NS);
		CHECK_EQ(pair.flow->outcomes[UDG_OUTCOME_OK], pair.flow->accepted);
	}
	CHECK_EQ(events(pair.a, UDG_EVENT_FAULT), 0);
}

SCENARIO(idle_endpoint_takes_no_turns)
{
	const struct pair pair = pair_start();
	uint64_t turns;

	world_run_for(60 * NS_PER_S);
	turns = pair.a->process->turns + pair.b->process->turns;
	world_run_for(3600 * NS_PER_S);
	CHECK_EQ(pair.a->process->turns + pair.b->process->turns, turns);
	send_reliable(pair.flow, 1);
	cluster_settle(SETTLE_NS);
	CHECK_EQ(pair.flow->delivered, 2);
	CHECK_EQ(events(pair.a, UDG_EVENT_FAULT) + events(pair.a, UDG_EVENT_PEER_SILENT), 0);
}

SCENARIO(time_that_a_stopped_process_did_not_see_is_not_a_stall)
{
	const struct pair pair = pair_start();

	/* The link stays held a little beyond the stop, so that the first poll finds nothing. */
	fault_start(&pair.a->machine, FAULT_LINK_HELD, 10 * NS_PER_S + STALL_TIMEOUT_NS / 2);
	send_plain(pair.flow, 50);
	process_stop(pair.a->process, 10 * NS_PER_S);
	cluster_settle(SETTLE_NS);
	CHECK_EQ(events(pair.a, UDG_EVENT_FAULT), 0);
	CHECK_EQ(pair.flow->delivered, 51);
}

SCENARIO(busy_application_is_not_a_stall)
{
	const struct pair pair = pair_start();

	pair.a->habits.doze = 500;
	send_plain(pair.flow, 300);
	RUN_UNTIL(pair.flow->outcomes[UDG_OUTCOME_OK] == 301, 10 * SETTLE_NS);
	CHECK_GE(pair.a->process->stopped_total_ns, 4 * STALL_TIMEOUT_NS);
	CHECK_EQ(events(pair.a, UDG_EVENT_FAULT), 0);
}

SCENARIO(slow_link_that_still_moves_is_not_a_stall)
{
	const struct pair pair = pair_start();
	const uint64_t start_ns = world.now_ns;

	pair.a->machine.slow_packet_ns = 7 * NS_PER_MS;
	fault_start(&pair.a->machine, FAULT_LINK_SLOW, FOR_GOOD);
	send_plain(pair.flow, 1000);
	cluster_settle(SETTLE_NS);
	CHECK_GE(world.now_ns - start_ns, 7 * NS_PER_S);
	CHECK_EQ(events(pair.a, UDG_EVENT_FAULT), 0);
	CHECK_EQ(pair.flow->delivered, 1001);
}

/* Thirty-two packets, the usual distance between signalled sends, take ten timeouts here. */
SCENARIO(link_too_slow_for_selective_signalling_is_not_a_stall)
{
	const struct pair pair = pair_start();

	pair.a->machine.slow_packet_ns = 80 * NS_PER_MS;
	fault_start(&pair.a->machine, FAULT_LINK_SLOW, FOR_GOOD);
	send_plain(pair.flow, 300);
	cluster_settle(SETTLE_NS);
	CHECK_EQ(events(pair.a, UDG_EVENT_FAULT), 0);
	CHECK_EQ(pair.flow->delivered, 301);
}

SCENARIO(lost_wakeup_is_cured_by_a_poll_and_is_not_a_stall)
{
	const struct pair pair = pair_start();

	pair.a->machine.slow_packet_ns = NS_PER_MS;
	fault_start(&pair.a->machine, FAULT_LINK_SLOW, FOR_GOOD);
	fault_start(&pair.a->machine, FAULT_LOST_WAKEUP, FOR_GOOD);
	send_plain(pair.flow, 500);
	cluster_settle(SETTLE_NS);
	CHECK_GE(stats_of(pair.a).lost_wakeups, 1);
	CHECK_EQ(stats_of(pair.a).stalls + stats_of(pair.a).resets, 0);
	CHECK_EQ(pair.flow->outcomes[UDG_OUTCOME_OK], 501);
}

SCENARIO(receiver_comes_back_when_its_budget_runs_out)
{
	struct pair pair = pair_add();

	pair.b->config.poll_budget = 3;
	pair_connect(&pair);
	process_stop(pair.b->process, 10 * NS_PER_MS);
	send_plain(pair.flow, 100);
	world_run_for(11 * NS_PER_MS);
	CHECK_EQ(pair.flow->delivered, 101);
}
