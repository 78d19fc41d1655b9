#include "tests/sim/hardware/fabric.h"

#include <stdlib.h>
#include <string.h>

#include "tests/sim/hardware/nic.h"
#include "transport/wire/wire.h"

#define LID_STRIDE (MACHINES_MAX + 1) /* a machine's LIDs are all equal modulo this */
#define LID_UNICAST_END 0xc000u
#define NETWORK_STRIDE 512u /* hosts with a second network are few */
#define GROUP_PORT 7100

struct flight {
	struct sim_timer arrival;
	struct list node;
	struct machine *to;
	struct packet packet;
	uint8_t data[];
};

struct fabric fabric;

static struct list flights;

void fabric_begin(enum fabric_kind kind)
{
	fabric = (struct fabric){
		.kind = kind,
		.latency_ns = 5 * NS_PER_US,
		.loss_percent = 5,
		.duplication_percent = 5,
		.reordering_percent = 10,
		.delay_ns = NS_PER_MS,
		.narrow_mtu = 300,
	};
	list_init(&flights);
}

void fabric_end(void)
{
	list_for_each_safe(node, &flights)
		free(container_of(node, struct flight, node));
	list_init(&flights);
}

static uint32_t number_of(const struct machine *machine)
{
	return machine->index + 1 + machine->network * NETWORK_STRIDE;
}

static void add_port(struct machine *host, struct machine *port, const struct quirks *quirks)
{
	REQUIRE(host->port_count < PORTS_MAX, "too many ports");
	port->index = host->index;
	port->host = host;
	port->interrupt = host->interrupt;
	port->quirks = *quirks;
	port->lid = (uint16_t)number_of(port);
	list_init(&port->nics);
	host->ports[host->port_count++] = port;
}

void fabric_attach(struct machine *machine, const struct quirks *quirks)
{
	REQUIRE(fabric.machine_count < MACHINES_MAX, "too many machines");
	machine->index = fabric.machine_count;
	machine->kind = fabric.kind;
	add_port(machine, machine, quirks);
	fabric.machines[fabric.machine_count++] = machine;
}

struct machine *fabric_add_port(struct machine *host, enum fabric_kind kind, uint32_t network,
				const struct quirks *quirks)
{
	struct machine *port = world_alloc(sizeof(*port));

	port->kind = kind;
	port->network = network;
	add_port(host, port, quirks);
	return port;
}

bool machines_share_network(const struct machine *a, const struct machine *b)
{
	return a->kind == b->kind && (a->network == b->network || fabric.networks_are_joined);
}

bool machine_is_connected(const struct machine *machine)
{
	return !machine_has(machine, FAULT_PORT_DOWN) && !machine_has(machine, FAULT_CUT_OFF) &&
	       !machine_has(machine, FAULT_ADDRESS_CHANGE);
}

void machine_change_lid(struct machine *machine)
{
	machine->lid = (uint16_t)((machine->lid + LID_STRIDE) % LID_UNICAST_END);
}

/* An address in 10/8 or fd00::/16, or for a group in 239/8 or ff05::/16, that ends in `number`. */
static union netaddr numbered_name(bool group, uint32_t number, uint16_t port)
{
	uint8_t bytes[16] = { [14] = (uint8_t)(number >> 8), [15] = (uint8_t)number };

	if (fabric.ipv6)
		memcpy(bytes, group ? (uint8_t[]){ 0xff, 0x05 } : (uint8_t[]){ 0xfd, 0x00 }, 2);
	else
		memcpy(bytes + 10, (uint8_t[]){ 0xff, 0xff, group ? 239 : 10 }, 3);
	return netaddr_from_bytes(bytes, port);
}

union netaddr machine_name(const struct machine *machine, uint16_t port)
{
	return numbered_name(false, number_of(machine), port);
}

union netaddr fabric_group_name(uint8_t group)
{
	return numbered_name(true, group, GROUP_PORT);
}

struct fabric_address machine_address(const struct machine *machine, uint32_t qpn)
{
	struct fabric_address address = { .qpn = qpn, .flags = FABRIC_HAS_GID };
	const union netaddr name = machine_name(machine, 0);

	if (machine->kind == FABRIC_INFINIBAND) {
		const uint32_t guid = number_of(machine);

		memcpy(address.gid, (uint8_t[]){ 0xfe, 0x80 }, 2);
		memcpy(address.gid + 8, &guid, sizeof(guid));
		address.lid = machine->lid;
	} else {
		netaddr_to_bytes(&name, address.gid);
		address.flags |= FABRIC_GID_IS_IP;
	}
	return address;
}

static struct machine *machine_numbered(enum fabric_kind kind, uint32_t number)
{
	const uint32_t index =
		(number > fabric.machine_count ? number - NETWORK_STRIDE : number) - 1;

	if (index < fabric.machine_count)
		for_each_port(port, fabric.machines[index])
			if (port->kind == kind && number_of(port) == number)
				return port;
	return NULL;
}

struct machine *machine_named(enum fabric_kind kind, const union netaddr *name)
{
	struct machine *machine;
	union netaddr expected;
	uint8_t bytes[16];

	netaddr_to_bytes(name, bytes);
	machine = machine_numbered(kind, (uint32_t)bytes[14] << 8 | bytes[15]);
	if (!machine)
		return NULL;
	expected = machine_name(machine, 0);
	return netaddr_same_host(name, &expected) ? machine : NULL;
}

struct machine *machine_at(enum fabric_kind kind, const struct fabric_address *address)
{
	struct machine *machine;

	if (kind != FABRIC_INFINIBAND) {
		const union netaddr name = netaddr_from_bytes(address->gid, 0);

		return machine_named(kind, &name);
	}
	machine = machine_numbered(kind, address->lid % LID_STRIDE);
	return machine && machine->lid == address->lid ? machine : NULL;
}

static void arrive(struct sim_timer *timer)
{
	struct flight *flight = container_of(timer, struct flight, arrival);

	list_remove(&flight->node);
	if (flight->to->serving && machine_is_connected(flight->to))
		nic_receive(flight->to->serving, &flight->packet);
	free(flight);
}

static bool either_has(const struct machine *from, const struct machine *to, enum fault fault)
{
	return machine_has(from, fault) || machine_has(to, fault);
}

static void launch(const struct machine *from, struct machine *to, const struct packet *packet)
{
	struct flight *flight = malloc(sizeof(*flight) + packet->length);
	uint64_t latency_ns = fabric.latency_ns;

	REQUIRE(flight, "out of memory");
	if (either_has(from, to, FAULT_DELAY))
		latency_ns += fabric.delay_ns;
	if (either_has(from, to, FAULT_REORDERING) && chance(fabric.reordering_percent))
		latency_ns += random_scale(NS_PER_US, fabric.delay_ns);
	*flight = (struct flight){ .arrival.fire = arrive, .to = to, .packet = *packet };
	flight->packet.data = memcpy(flight->data, packet->data, packet->length);
	list_append(&flights, &flight->node);
	sim_timer_start(&flight->arrival, world.now_ns + latency_ns);
}

static void carry(const struct machine *from, struct machine *to, const struct packet *packet)
{
	if (!to || !machines_share_network(from, to) ||
	    (either_has(from, to, FAULT_NARROW) && packet->length > fabric.narrow_mtu) ||
	    (either_has(from, to, FAULT_LOSS) && chance(fabric.loss_percent))) {
		TRACE(from, "  the packet is lost");
		return;
	}
	launch(from, to, packet);
	if (either_has(from, to, FAULT_DUPLICATION) && chance(fabric.duplication_percent))
		launch(from, to, packet);
}

void fabric_send(struct machine *from, const struct packet *packet)
{
	if (!machine_is_connected(from) || machine_has(from, FAULT_MUTE) ||
	    (machine_has(from, FAULT_CONTROL_LOSS) &&
	     !wire_carries_messages(packet->data, packet->length))) {
		carry(from, NULL, packet);
	} else if (packet->destination.qpn != MULTICAST_QPN) {
		carry(from, machine_at(from->kind, &packet->destination), packet);
	} else {
		for (uint32_t i = 0; i < fabric.machine_count; i++)
			for_each_port(port, fabric.machines[i])
				if (port->kind == from->kind)
					carry(from, port, packet);
	}
}
