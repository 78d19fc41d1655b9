#include "tests/sim/cluster.h"

#include <stdio.h>

const struct quirks usual_quirks = {
	.mtu = 512,
	.max_parts = DEVICE_GATHER_MAX,
	.post_batch = 16,
	.shared_receive_queue = true,
	.reuses_qpns = true,
};

void cluster_begin(uint64_t seed, enum fabric_kind kind)
{
	world_begin(seed);
	fabric_begin(kind);
	ledger_begin();
}

void cluster_end(void)
{
	for (uint32_t i = 0; i < fabric.machine_count; i++)
		if (cluster_node(i)->process)
			process_close(cluster_node(i)->process);
	ledger_end();
	fabric_end();
	world_end();
}

struct node *cluster_add(const struct quirks *quirks)
{
	struct node *node = world_alloc(sizeof(*node));

	node_init(node, quirks);
	node->config = (struct udg_config){
		.log = world.tracing ? "debug" : NULL,
		.rx_depth = 128,
		.peer_timeout_ms = 3000,
		.resolve_timeout_ms = 5000,
		.max_peers = 64,
		.max_message_size = 16 * KIB,
		.send_pool_bytes = 256 * KIB,
		.receive_pool_bytes = 256 * KIB,
	};
	return node;
}

void cluster_add_rails(struct node *node, uint32_t rails, const struct quirks *second,
		       const struct quirks *socket)
{
	enum {
		ROOM = 128
	};
	struct machine *host = &node->machine;
	char *list = world_alloc(ROOM);
	size_t used = 0;

	if (rails & RAILS_SECOND_PORT)
		fabric_add_port(host, host->kind, 1, second);
	if (rails & RAILS_WITH_UDP && host->kind != FABRIC_SOCKETS)
		fabric_add_port(host, FABRIC_SOCKETS, 0, socket);
	for_each_port(port, host) {
		const union netaddr name = machine_name(port, 0);

		if (port->kind == FABRIC_SOCKETS)
			used += (size_t)snprintf(list + used, ROOM - used, "%s,",
						 netaddr_host_text(&name).text);
		else
			used += (size_t)snprintf(list + used, ROOM - used, "sim%u:%u,", host->index,
						 port->network + 1);
	}
	if (rails & (RAILS_LISTED | RAILS_SECOND_PORT))
		node->config.rails = list;
}

static const struct process *first_unsettled(void)
{
	for (uint32_t i = 0; i < fabric.machine_count; i++) {
		const struct process *process = cluster_node(i)->process;

		if (!process)
			continue;
		monitor_check_overdue(process);
		if (!process_can_act(process) || !app_is_settled(process->app))
			return process;
	}
	return NULL;
}

void cluster_settle(uint64_t limit_ns)
{
	const uint64_t start_ns = world.now_ns;
	const struct process *process;

	do {
		world_run_for(NS_PER_MS + (world.now_ns - start_ns) / 8);
		process = first_unsettled();
	} while (process && world.now_ns - start_ns < limit_ns);
	REQUIRE(!process, "machine %u never settles: %s", process->node->machine.index,
		process->monitor->in_incident ? "it does not recover"
		: process->app->blocked	      ? "it is owed an on_writable"
		: process->app->flushing      ? "its flush does not end"
					      : "a message has no outcome");
}
