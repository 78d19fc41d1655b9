/* Name resolution and multicast membership, as slow and as silent as a connection manager's. */
#include <errno.h>
#include <string.h>

#include "tests/sim/hardware/nic.h"

#define MULTICAST_LID 0xc001u

struct lookup {
	struct list node;
	struct sim_timer timer;
	struct nic *nic;
	uint64_t token;
	union netaddr name;
	bool is_group;
	bool joined;
};

static struct route group_route(const struct nic *nic, const union netaddr *group)
{
	struct route route = { .address = { .qpn = MULTICAST_QPN, .flags = FABRIC_HAS_GID } };

	netaddr_to_bytes(group, route.address.gid);
	if (nic->machine->kind == FABRIC_INFINIBAND)
		route.address.lid = MULTICAST_LID;
	return route;
}

static void answer(struct lookup *lookup, int error, const struct route *route)
{
	struct device_event event = {
		.type = DEVICE_EVENT_RESOLVED,
		.error = error,
		.token = lookup->token,
	};

	TRACE(lookup->nic->machine, "%s resolves with error %d", netaddr_text(&lookup->name).text,
	      error);
	if (error)
		memset(&event.route, (int)random_in(0, UINT8_MAX), sizeof(event.route));
	else
		event.route = *route;
	if (lookup->is_group && !error)
		lookup->joined = true;
	else
		list_remove(&lookup->node);
	nic_raise(lookup->nic, &event);
}

/* The listener answers with what it believes, which is out of date until it has refreshed. */
static void answer_for(struct lookup *lookup, const struct nic *listener)
{
	struct route route = { 0 };

	if (!listener || listener->dead || !listener->device.caps.resolves_names ||
	    netaddr_port(&listener->device.identity.bound) != netaddr_port(&lookup->name)) {
		answer(lookup, -ECONNREFUSED, NULL);
		return;
	}
	route.address = listener->device.identity.address;
	if (listener->machine->kind == FABRIC_INFINIBAND)
		route.address = (struct fabric_address){ .qpn = route.address.qpn,
							 .lid = route.address.lid };
	answer(lookup, 0, &route);
}

static void ask_later(struct lookup *lookup, uint64_t delay_ns)
{
	sim_timer_start(&lookup->timer, world.now_ns + random_scale(delay_ns / 16, delay_ns));
}

static void ask(struct sim_timer *timer)
{
	struct lookup *lookup = container_of(timer, struct lookup, timer);
	const struct machine *own = lookup->nic->machine;
	const struct machine *asked =
		lookup->is_group ? own : machine_named(own->kind, &lookup->name);
	const struct route route = group_route(lookup->nic, &lookup->name);

	if (!asked || !machines_share_network(own, asked) || lookup->nic->dead)
		return;
	if (!machine_is_connected(own) || !machine_is_connected(asked)) {
		if (chance(10))
			answer(lookup, -EHOSTUNREACH, NULL);
		else
			ask_later(lookup, 4 * own->stall_timeout_ns);
	} else if (lookup->is_group) {
		answer(lookup, 0, &route);
	} else {
		answer_for(lookup, asked->serving);
	}
}

static struct lookup *find(const struct nic *nic, uint64_t token)
{
	list_for_each(node, &nic->lookups) {
		struct lookup *lookup = container_of(node, struct lookup, node);

		if (lookup->token == token)
			return lookup;
	}
	return NULL;
}

static struct lookup *begin(struct nic *nic, const union netaddr *name, uint64_t token)
{
	struct lookup *lookup = world_alloc(sizeof(*lookup));

	CONTRACT(nic, nic->device.caps.resolves_names, "a name given to a device that takes none");
	TRACE(nic->machine, "look up %s", netaddr_text(name).text);
	CONTRACT(nic, token != 0, "a token of zero");
	CONTRACT(nic, !find(nic, token), "a token that is still in use");
	*lookup = (struct lookup){ .timer.fire = ask, .nic = nic, .token = token, .name = *name };
	list_append(&nic->lookups, &lookup->node);
	ask_later(lookup, NS_PER_MS);
	return lookup;
}

int nic_resolve(struct device *device, const union netaddr *name, uint64_t token,
		struct route *route)
{
	struct nic *nic = nic_on_loop(device);
	const int refusal = nic_refusal(nic);

	if (refusal)
		return refusal;
	if (nic->machine->kind != FABRIC_SOCKETS) {
		begin(nic, name, token);
		return 0;
	}
	*route = (struct route){ .address = { .qpn = netaddr_port(name),
					      .flags = FABRIC_HAS_GID | FABRIC_GID_IS_IP } };
	netaddr_to_bytes(name, route->address.gid);
	return 1;
}

int nic_join(struct device *device, const union netaddr *group, uint64_t token, struct route *route)
{
	struct nic *nic = nic_on_loop(device);
	const int refusal = nic_refusal(nic);
	struct lookup *lookup;
	bool was_member;

	if (refusal)
		return refusal;
	lookup = find(nic, token);
	was_member = lookup && lookup->joined;
	nic_cancel(device, token);
	lookup = begin(nic, group, token);
	lookup->joined = was_member;
	lookup->is_group = true;
	if (nic->machine->kind != FABRIC_SOCKETS)
		return 0;
	sim_timer_stop(&lookup->timer);
	lookup->joined = true;
	*route = group_route(nic, group);
	return 1;
}

static void end(struct lookup *lookup)
{
	sim_timer_stop(&lookup->timer);
	list_remove(&lookup->node);
}

void nic_cancel(struct device *device, uint64_t token)
{
	struct nic *nic = nic_on_loop(device);
	struct lookup *lookup = find(nic, token);

	if (lookup)
		end(lookup);
	nic_withdraw_events(nic, DEVICE_EVENT_RESOLVED, token);
}

void nic_cancel_all(struct nic *nic)
{
	list_for_each_safe(node, &nic->lookups)
		end(container_of(node, struct lookup, node));
}

void nic_lose_groups(struct nic *nic)
{
	list_for_each(node, &nic->lookups)
		container_of(node, struct lookup, node)->joined = false;
}

uint64_t nic_group_token(const struct nic *nic, const struct fabric_address *address)
{
	list_for_each(node, &nic->lookups) {
		const struct lookup *lookup = container_of(node, struct lookup, node);
		const struct route route = group_route(nic, &lookup->name);

		if (lookup->joined &&
		    memcmp(route.address.gid, address->gid, sizeof(address->gid)) == 0)
			return lookup->token;
	}
	return 0;
}
