/* Many endpoints at once. */
#include "tests/sim/scenarios/scenario.h"

#define CLUSTER_SIZE 512u
#define NEIGHBOURS 3u
#define INCAST_SENDERS 100u
#define INCAST_MESSAGES 300u

SCENARIO(cluster_of_512_loses_nothing_while_one_in_eight_has_a_fault)
{
	static const enum fault faults[] = { FAULT_STALL,    FAULT_WEDGE,    FAULT_CQE_HOLD,
					     FAULT_QP_ERROR, FAULT_CQ_ERROR, FAULT_SEND_ERROR };
	static const uint32_t distances[NEIGHBOURS] = { 1, 8, 255 };
	const uint32_t messages = 6;

	for (uint32_t i = 0; i < CLUSTER_SIZE; i++) {
		struct node *node = cluster_add(&usual_quirks);

		node->config.tx_depth = 16;
		node->config.rx_depth = 32;
		node->config.max_held = 1;
		app_start(node);
	}
	for (uint32_t round = 1; round <= 2; round++) {
		for (uint32_t i = 0; i < CLUSTER_SIZE; i++) {
			if (round == 2 && i % 8 == 0)
				fault_start(fabric.machines[i], faults[i / 8 % ARRAY_SIZE(faults)],
					    FOR_GOOD);
			for (uint32_t n = 0; n < NEIGHBOURS; n++)
				send_reliable(
					app_name(cluster_node(i)->process->app,
						 cluster_node((i + distances[n]) % CLUSTER_SIZE)),
					messages);
		}
		cluster_settle(SETTLE_NS);
	}
	for (uint32_t i = 0; i < CLUSTER_SIZE; i++) {
		CHECK_EQ(cluster_node(i)->process->app->received, 2 * NEIGHBOURS * messages);
		CHECK_EQ(events(cluster_node(i), UDG_EVENT_RECOVERED), i % 8 == 0);
		CHECK_EQ(events(cluster_node(i), UDG_EVENT_PEER_SILENT), 0);
	}
}

SCENARIO(change_of_address_does_not_resolve_every_idle_peer_at_once)
{
	struct node *hub = cluster_add(&usual_quirks);
	struct flow *flows[60];
	uint64_t paths_made;

	app_start(hub);
	for (uint32_t i = 0; i < ARRAY_SIZE(flows); i++)
		flows[i] = app_name(hub->process->app,
				    app_start(cluster_add(&usual_quirks))->process->node);
	world_run_for(NS_PER_S);
	paths_made = hub->machine.counts.paths_made;
	fault_start(&hub->machine, FAULT_ADDRESS_CHANGE, NS_PER_MS);
	world_run_for(30 * NS_PER_MS);
	CHECK_LE(hub->machine.counts.paths_made - paths_made, ARRAY_SIZE(flows) / 2);

	/* The last in line is found as soon as it is wanted, and the rest in good time. */
	send_plain(flows[ARRAY_SIZE(flows) - 1], 1);
	world_run_for(10 * NS_PER_MS);
	CHECK_EQ(flows[ARRAY_SIZE(flows) - 1]->delivered, 1);
	world_run_for(2 * NS_PER_S);
	CHECK_GE(hub->machine.counts.paths_made - paths_made, ARRAY_SIZE(flows));
	CHECK_EQ(events(hub, UDG_EVENT_PEER_SILENT), 0);
}

SCENARIO(senders_that_outnumber_the_peer_table_all_get_through_in_turn)
{
	struct node *sink = cluster_add(&usual_quirks);
	struct flow *flows[12];

	sink->config.max_peers = 4;
	app_start(sink);
	for (uint32_t i = 0; i < ARRAY_SIZE(flows); i++) {
		flows[i] = app_name(app_start(cluster_add(&usual_quirks)), sink);
		send_reliable(flows[i], 50);
		cluster_settle(SETTLE_NS);
		CHECK_EQ(flows[i]->outcomes[UDG_OUTCOME_OK], 50);
	}
	/* One that was evicted learns so at the cost of a message, and is then heard again. */
	for (uint32_t i = 0; i < ARRAY_SIZE(flows); i++) {
		for (int attempt = 0; attempt < 2; attempt++) {
			send_reliable(flows[i], 1);
			cluster_settle(SETTLE_NS);
		}
		CHECK_GE(flows[i]->delivered, 51);
		CHECK_EQ(flows[i]->outcomes[UDG_OUTCOME_OK], flows[i]->delivered);
	}
	CHECK_GE(stats_of(sink).peers_evicted, ARRAY_SIZE(flows) - 4);
}

SCENARIO(incast_of_100_to_1_backs_off_and_loses_nothing)
{
	struct node *sink = cluster_add(&usual_quirks);
	const uint64_t total = INCAST_SENDERS * INCAST_MESSAGES;
	struct flow *flows[INCAST_SENDERS];
	uint64_t retransmits = 0;
	uint64_t start_ns;

	sink->config.max_peers = 2 * INCAST_SENDERS;
	sink->config.rx_depth = 512;
	sink->item_ns = 2 * NS_PER_US;
	app_start(sink);
	for (uint32_t i = 0; i < INCAST_SENDERS; i++)
		flows[i] = app_name(app_start(cluster_add(&usual_quirks)), sink);
	world_run_for(NS_PER_S);
	start_ns = world.now_ns;
	for (uint32_t i = 0; i < INCAST_SENDERS; i++)
		send_reliable(flows[i], INCAST_MESSAGES);
	RUN_UNTIL(sink->process->app->received == total, SETTLE_NS);

	/* The sink is kept busy, and not with the same packets over again. */
	CHECK_LE(world.now_ns - start_ns, 3 * total * sink->item_ns);
	cluster_settle(SETTLE_NS);
	for (uint32_t i = 0; i < INCAST_SENDERS; i++) {
		CHECK_EQ(flows[i]->outcomes[UDG_OUTCOME_OK], INCAST_MESSAGES);
		retransmits += process_stats(flows[i]->sender).tx_retransmits;
	}
	CHECK_LE(retransmits, total / 4);
}
