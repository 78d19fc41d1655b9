#include "tests/sim/hardware/nic.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "transport/support/error.h"

#define QKEY 0x01234567u
#define PACKETS_PER_TRAIN 4u
#define REFUSAL_PERCENT 50
#define LATEST_WAKEUP_NS 5000000u

struct queued_event {
	struct list node;
	struct device_event event;
};

static struct nic *nic_of(struct device *device)
{
	struct nic *nic = container_of(device, struct nic, device);

	CONTRACT(nic, nic->stage != NIC_DESTROYED, "a call after destroy()");
	return nic;
}

struct nic *nic_on_loop(struct device *device)
{
	struct nic *nic = nic_of(device);

	CONTRACT(nic, world.thread != THREAD_HELPER, "a loop operation on a helper thread");
	CONTRACT(nic, nic->stage == NIC_STARTED, "a call before start() or after shutdown()");
	return nic;
}

struct nic *nic_on_helper(struct device *device)
{
	struct nic *nic = nic_of(device);

	CONTRACT(nic, world.thread != THREAD_LOOP, "a blocking operation on the loop's thread");
	return nic;
}

int nic_refusal(struct nic *nic)
{
	if (nic->dead)
		return -ENODEV;
	if (!machine_has(nic->machine, FAULT_FAILING_CALLS) || !chance(REFUSAL_PERCENT))
		return 0;
	TRACE(nic->machine, "  the call fails");
	if (nic->qp)
		qp_justify(nic->qp, UDG_STEP_REBUILD);
	return chance(50) ? -ENOMEM : -EIO;
}

void nic_raise(struct nic *nic, const struct device_event *event)
{
	struct queued_event *queued = world_alloc(sizeof(*queued));

	queued->event = *event;
	list_append(&nic->events, &queued->node);
	nic->machine->interrupt(nic->machine);
}

void nic_withdraw_events(struct nic *nic, enum device_event_type type, uint64_t token)
{
	list_for_each_safe(node, &nic->events) {
		const struct queued_event *queued = container_of(node, struct queued_event, node);

		if (queued->event.type == type && queued->event.token == token)
			list_remove(node);
	}
}

static bool next_event(struct device *device, struct device_event *event)
{
	const struct list *node = list_pop(&nic_on_loop(device)->events);

	if (node)
		*event = container_of(node, struct queued_event, node)->event;
	return node != NULL;
}

static void wake_late(struct sim_timer *timer)
{
	struct nic *nic = container_of(timer, struct nic, late_wakeup);

	nic->fired |= WAKE_SEND;
	nic->machine->interrupt(nic->machine);
}

void nic_wake(struct nic *nic, enum wake_flags side)
{
	if (side == WAKE_SEND && nic->armed & side && machine_has(nic->machine, FAULT_LATE_WAKEUP))
		sim_timer_hasten(&nic->late_wakeup, world.now_ns + random_in(0, LATEST_WAKEUP_NS));
	else if (side == WAKE_RECEIVE || !machine_has(nic->machine, FAULT_LOST_WAKEUP))
		nic->fired |= nic->armed & side;
	nic->armed &= ~(uint32_t)side;
	nic->machine->interrupt(nic->machine);
}

static int arm(struct device *device, uint32_t wake_flags)
{
	struct nic *nic = nic_on_loop(device);

	if (nic->dead)
		return -ENODEV;
	nic->armed |= wake_flags;
	return 0;
}

static uint32_t take_wakeups(struct device *device)
{
	struct nic *nic = nic_on_loop(device);
	const uint32_t fired = nic->fired;

	nic->fired = 0;
	return fired;
}

static int start(struct device *device, const struct queue_config *config, struct udg_error *error)
{
	struct nic *nic = nic_on_helper(device);
	struct machine *machine = nic->machine;
	const int refusal = nic_refusal(nic);

	TRACE(machine, "start");
	CONTRACT(nic, nic->stage == NIC_OPEN, "a second start()");
	CONTRACT(nic, !machine->serving, "start() while the old device has the port");
	if (refusal)
		return error_set(error, refusal, "the simulated adapter will not start");
	nic->config = *config;
	device->limits = (struct queue_limits){
		.tx_depth = config->tx_depth,
		.rx_depth = config->rx_depth,
		.inline_size = config->inline_size,
		.max_parts = machine->quirks.max_parts,
		.shared_receive_queue = machine->quirks.shared_receive_queue,
	};
	nic->slot_depth = config->rx_depth;
	nic->lent = world_alloc(nic->slot_depth * sizeof(struct rx_slot *));
	receive_queue_init(&nic->srq, nic);
	nic->address_generation = machine->address_generation;
	nic->pkey_generation = machine->pkey_generation;
	nic->qp = qp_create(nic);
	device->identity.address = machine_address(machine, nic->qp->qpn);
	nic->stage = NIC_STARTED;
	machine->serving = nic;
	nic_post_receives(nic);
	return 0;
}

static void shut_down(struct device *device)
{
	struct nic *nic = nic_of(device);

	TRACE(nic->machine, "shutdown");
	CONTRACT(nic, nic->stage <= NIC_STARTED, "a second shutdown()");
	if (nic->stage == NIC_STARTED) {
		CONTRACT(nic,
			 nic->machine->wrapped || world.thread == THREAD_ANY || nic->dead ||
				 nic->command != NIC_COMMAND_IDLE ||
				 nic->machine->counts.undead_qps ||
				 nic->machine->fault_until_ns[FAULT_FAILING_CALLS] ||
				 nic->qp->justified >= UDG_STEP_REBUILD,
			 "a reopen that nothing called for");
		nic_take_back_trains(nic);
		nic_cancel_all(nic);
		nic->machine->serving = NULL;
	}
	/* A socket reads nothing once it is closed. An adapter may, until its QP is destroyed. */
	if (!device->caps.pins_memory)
		list_for_each(node, &nic->qps)
			send_queue_clear(container_of(node, struct qp, node));
	nic->stage = NIC_SHUT_DOWN;
}

static int destroy_queues(struct device *device)
{
	struct nic *nic = nic_on_helper(device);

	CONTRACT(nic, nic->stage != NIC_STARTED, "destroy_queues() before shutdown()");
	CONTRACT(nic, nic->command != NIC_COMMAND_ASKED || world.thread == THREAD_ANY,
		 "destroy_queues() beside a command");
	if (nic->qp) {
		if (qp_destroy(nic->qp) < 0)
			return -ETIMEDOUT;
		list_remove(&nic->qp->node);
		nic->qp = NULL;
	}
	nic->stage = NIC_QUEUES_DESTROYED;
	return 0;
}

static void destroy(struct device *device)
{
	struct nic *nic = nic_on_helper(device);

	TRACE(nic->machine, "destroy the device");
	CONTRACT(nic, !nic->qp, "destroy() before destroy_queues()");
	CONTRACT(nic, list_is_empty(&nic->qps), "destroy() with a queue still parked");
	CONTRACT(nic, nic->path_count == 0, "destroy() with a path left");
	CONTRACT(nic, nic->region_count == 0, "destroy() with a region left");
	nic->stage = NIC_DESTROYED;
	list_remove(&nic->node);
	nic->machine->counts.open_nics--;
}

static const struct device_ops nic_ops = {
	.start = start,
	.post_send = nic_post_send,
	.poll_send = nic_poll_send,
	.poll_receive = nic_poll_receive,
	.arm = arm,
	.take_wakeups = take_wakeups,
	.next_event = next_event,
	.resolve = nic_resolve,
	.join = nic_join,
	.cancel = nic_cancel,
	.create_path = nic_create_path,
	.destroy_path = nic_destroy_path,
	.register_memory = nic_register_memory,
	.deregister_memory = nic_deregister_memory,
	.run_command = nic_run_command,
	.query = nic_query,
	.refresh = nic_refresh,
	.resume = nic_resume,
	.drain = nic_drain,
	.reset = nic_reset,
	.rebuild = nic_rebuild,
	.destroy_parked = nic_destroy_parked,
	.release_parked = nic_release_parked,
	.shutdown = shut_down,
	.destroy_queues = destroy_queues,
	.destroy = destroy,
};

static struct device_caps capabilities(const struct machine *machine, uint32_t wanted_mtu)
{
	const struct quirks *quirks = &machine->quirks;
	const bool sockets = machine->kind == FABRIC_SOCKETS;
	const uint32_t payload = sockets ? PACKETS_PER_TRAIN * quirks->mtu : quirks->mtu;

	return (struct device_caps){
		.mtu = wanted_mtu ? MIN(wanted_mtu, quirks->mtu) : quirks->mtu,
		.max_tx_depth = 32768,
		.max_rx_depth = 32768,
		.tx_alignment = sockets ? 1 : CACHE_LINE,
		.post_batch = quirks->post_batch,
		.rx_slot_size = (uint32_t)align_up(RECEIVE_HEADROOM + payload, CACHE_LINE),
		.max_rx_slots = 32768,
		.max_regions = 1024,
		.max_region_bytes = 1024 * MIB,
		.pins_memory = !sockets,
		.resolves_names = sockets || !quirks->has_no_rdma_cm,
		.why_no_names = "it has no rdma_cm",
		.signals_all = quirks->signals_all,
	};
}

static const enum fabric_type fabric_types[] = { [FABRIC_ROCE] = FABRIC_TYPE_ROCE_V2,
						 [FABRIC_INFINIBAND] = FABRIC_TYPE_INFINIBAND,
						 [FABRIC_SOCKETS] = FABRIC_TYPE_UDP };

static struct machine *machine_for(const struct device_config *config)
{
	struct machine *machine = NULL;

	if (config->name[0])
		return fabric.machines[strtoul(config->name + 3, NULL, 10)]
			->ports[config->device_port - 1];
	if (config->backend != UDG_BACKEND_UDP)
		machine = machine_named(fabric.kind, &config->bind);
	return machine ? machine : machine_named(FABRIC_SOCKETS, &config->bind);
}

int nic_open(const struct device_config *config, struct device **device, struct udg_error *error)
{
	struct machine *machine = machine_for(config);
	struct nic *nic;

	REQUIRE(machine, "no machine is %s", netaddr_host_text(&config->bind).text);
	REQUIRE(world.thread != THREAD_LOOP, "machine %u opened a device on the loop's thread",
		machine->index);
	TRACE(machine, "open a device");
	if (machine_has(machine, FAULT_DEVICE_FATAL) || machine_has(machine, FAULT_ADDRESS_CHANGE))
		return error_set(error, -ENODEV, "no simulated adapter has that address now");
	if (machine_has(machine, FAULT_PORT_DOWN))
		return error_set(error, -ENETDOWN, "the simulated port is down");
	nic = world_alloc(sizeof(*nic));
	nic->device = (struct device){
		.ops = &nic_ops,
		.caps = capabilities(machine, config->mtu),
		.identity = {
			.backend = machine->kind == FABRIC_SOCKETS ? UDG_BACKEND_UDP : UDG_BACKEND_VERBS,
			.fabric = fabric_types[machine->kind],
			.pkey = 0xffff,
			.bound = machine_name(machine, config->port),
			.qkey = QKEY,
			.device_port = machine->network + 1,
		},
		.self = &nic->self,
		.wake_fd = -1,
		.event_fd = -1,
		.deadline_ns = TIME_NEVER,
	};
	snprintf(nic->device.identity.name, sizeof(nic->device.identity.name), "%s%u",
		 machine->kind == FABRIC_SOCKETS ? "eth" : "sim", machine->index);
	nic->machine = machine;
	nic->late_wakeup.fire = wake_late;
	nic->self_handle.nic = nic;
	nic->self =
		(struct device_path){ .handle = &nic->self_handle, .mtu = nic->device.caps.mtu };
	list_init(&nic->qps);
	list_init(&nic->events);
	list_init(&nic->lookups);
	list_init(&nic->regions);
	list_append(&machine->nics, &nic->node);
	machine->counts.open_nics++;
	*device = &nic->device;
	return 0;
}
