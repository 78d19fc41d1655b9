#include "transport/peer/rail_list.h"

#include "transport/peer/admission.h"
#include "transport/peer/asking.h"
#include "transport/peer/paths.h"

#define PKEY_PARTITION 0x7fffu

static bool is_ipv4(const uint8_t gid[16])
{
	return netaddr_from_bytes(gid, 0).any.sa_family == AF_INET;
}

static bool can_pair(const struct peers *peers, const struct rail *rail,
		     const struct wire_rail *theirs)
{
	const struct device_identity *ours = &rail_device(rail)->identity;
	const union netaddr address = netaddr_from_bytes(theirs->gid, 0);

	if (theirs->fabric != (uint8_t)ours->fabric)
		return false;
	if (!rail_is_udp(rail))
		return ((theirs->pkey ^ ours->pkey) & PKEY_PARTITION) == 0 &&
		       is_ipv4(theirs->gid) == is_ipv4(ours->address.gid);
	if (peers->config.udp_policy == UDP_ADMITS_NONE || netaddr_is_wildcard(&address) ||
	    netaddr_is_multicast(&address) || netaddr_is_loopback(&address) ||
	    netaddr_is_loopback(&ours->bound))
		return false;
	return address.any.sa_family == ours->bound.any.sa_family ||
	       (ours->bound.any.sa_family == AF_INET6 && netaddr_is_wildcard(&ours->bound));
}

static struct route route_to(const struct rail *rail, const struct wire_rail *theirs)
{
	const struct device_identity *ours = &rail_device(rail)->identity;
	struct route route = {
		.address = { .qpn = theirs->qpn, .lid = theirs->lid, .flags = ours->address.flags },
		.qkey = theirs->qkey,
		.mtu = theirs->mtu
	};
	/* The first half of an InfiniBand GID is its subnet's prefix. */
	const bool is_in_our_subnet = ours->fabric == FABRIC_TYPE_INFINIBAND &&
				      memcmp(theirs->gid, ours->address.gid, 8) == 0;

	if (is_in_our_subnet && !ours->needs_grh && !(theirs->flags & WIRE_RAIL_NEEDS_GRH))
		route.address.flags = 0;
	else
		memcpy(route.address.gid, theirs->gid, sizeof(theirs->gid));
	return route;
}

/* Returns the path, or NULL if there is no room for it. */
static struct path *pair(struct peers *peers, struct peer *peer, struct rail *rail,
			 const struct wire_rail *theirs)
{
	const struct route route = route_to(rail, theirs);
	struct path *path = peer_add_path(peers, peer, rail, &route);

	if (path && path->state == PATH_UNPROVEN) {
		path->is_metered = false;
		asking_start(peers, peer, path);
	}
	return path;
}

/* The peer no longer has that QP. The path in use is kept until there is another. */
static void retire(struct peers *peers, struct peer *peer, struct path *path)
{
	/* A port that keeps failing does not get a clean record along with a new QPN. */
	peer_for_each_path(other, peer)
		if (other->position && other->rail == path->rail &&
		    fabric_same_port(&other->route.address, &path->route.address))
			other->record.flaps = path->record.flaps;
	if (path == peer->path)
		path->state = PATH_SUSPECT;
	else
		peer_remove_path(peers, peer, path);
}

void rail_list_take(struct peers *peers, struct peer *peer, const struct wire_options *options,
		    const struct path *answered)
{
	/* A stranger must not be able to point our UDP greetings at others. */
	const bool takes_udp = !admission_refusal(peers, peer, answered);
	const uint64_t hash = peer_table_hash(&peers->table, options->rails,
					      options->rail_count * sizeof(*options->rails));
	const uint32_t digest = (uint32_t)hash << 2 | (uint32_t)takes_udp << 1 | 1;

	if (digest == peer->list_digest)
		return;
	peer->list_digest = digest;
	peer->has_rdma = false;
	peer_for_each_path(path, peer)
		path->position = 0;
	for (uint32_t i = 0; i < options->rail_count; i++) {
		peer->has_rdma |= options->rails[i].fabric != FABRIC_TYPE_UDP;
		rails_for_each(rail, peers->rails) {
			const bool is_taken = takes_udp || !rail_is_udp(rail);
			struct path *path = is_taken && can_pair(peers, rail, &options->rails[i])
						    ? pair(peers, peer, rail, &options->rails[i])
						    : NULL;

			if (path)
				path->position = (uint8_t)(i + 1);
		}
	}
	peer_for_each_path(path, peer) {
		if (path->was_listed && !path->position && !path_is_udp(path) && path != answered)
			retire(peers, peer, path);
		else
			path->was_listed = path->position != 0;
	}
}

void rail_list_take_outages(struct peers *peers, struct peer *peer,
			    const struct wire_options *options)
{
	peer_for_each_path(path, peer)
		if (path->state == PATH_UP && path->position &&
		    path->position <= options->rail_count &&
		    options->rails[path->position - 1].flags & WIRE_RAIL_IS_DOWN) {
			path->far_end_is_down = true;
			peer_path_failed(peers, peer, path, PATH_SUSPECT);
		}
}
