#include "transport/peer/names.h"

#include <stdlib.h>

#include "transport/peer/paths.h"
#include "transport/peer/roster.h"
#include "transport/support/error.h"

/* Leaves `address` as AF_UNSPEC if the host has to be looked up. */
static int parse_name(const char *text, struct host_port *name, union netaddr *address,
		      struct udg_error *error)
{
	const int result = host_port_parse(text, name, error);

	if (result < 0)
		return result;
	if (!name->host[0] || !name->port)
		return error_set(error, -EINVAL, "\"%.100s\" has no %s; write it as host:port",
				 text, name->port ? "host" : "port");
	if (!netaddr_from_literal(name, address))
		*address = (union netaddr){ 0 };
	return 0;
}

static int check_family(const struct peers *peers, int family, const char *text,
			const union netaddr *address, struct udg_error *error)
{
	if (address->any.sa_family == AF_UNSPEC || family == AF_UNSPEC ||
	    address->any.sa_family == family)
		return 0;
	return error_set(
		error, -EAFNOSUPPORT,
		"%.100s cannot be reached from %s; bind an address of the same IP version", text,
		netaddr_host_text(&rail_device(rails_first(peers->rails))->identity.bound).text);
}

static int create_from_name(struct peers *peers, const struct host_port *name,
			    const union netaddr *address, struct peer **peer,
			    struct udg_error *error)
{
	const bool is_literal = address->any.sa_family != AF_UNSPEC;
	char *host = is_literal ? NULL : strdup(name->host);
	const int result = is_literal || host
				   ? roster_add_named(peers, peer, error)
				   : error_set(error, -ENOMEM, "out of memory for another peer");

	if (result < 0) {
		free(host);
		return result;
	}
	(*peer)->host = host;
	(*peer)->port = name->port;
	if (is_literal)
		peer_set_address(peers, *peer, address);
	return 0;
}

int peers_add_named(struct peers *peers, const char *text, udg_peer_id *id, struct udg_error *error)
{
	const uint64_t key = peer_table_hash(&peers->table, text, strlen(text));
	const struct device *first = rail_device(rails_first(peers->rails));
	struct peer *peer;
	struct host_port name;
	union netaddr address;
	int result = parse_name(text, &name, &address, error);

	if (result < 0 ||
	    (result = check_family(peers, peers->config.family, text, &address, error)) < 0)
		return result;
	if (peers->config.raw && !first->caps.resolves_names)
		return error_set(error, -EOPNOTSUPP,
				 "a raw endpoint cannot find %.100s by name, since %s; use "
				 "udg_peer_add_raw()",
				 text, first->caps.why_no_names);
	if (netaddr_is_multicast(&address))
		return error_set(error, -EINVAL, "%s is a multicast group; join it instead", text);
	if (address.any.sa_family != AF_UNSPEC && netaddr_is_wildcard(&address))
		return error_set(error, -EINVAL, "%s names no host; give the peer's own address",
				 text);

	peer = peer_table_find(&peers->table, PEER_KEY_NAME, key);
	if (!peer && (*id = roster_find_other_name(peers, key)))
		return 0;
	if (!peer && address.any.sa_family != AF_UNSPEC)
		peer = peers_find_address(peers, &address);
	if (!peer && (result = create_from_name(peers, &name, &address, &peer, error)) < 0)
		return result;
	if (!peer->keys[PEER_KEY_NAME])
		peer_table_set_key(&peers->table, peer, PEER_KEY_NAME, key);
	*id = peer->id;
	return 0;
}

int peers_add_group(struct peers *peers, const char *text, bool hears_self, struct peer **peer,
		    struct udg_error *error)
{
	const struct device *first = rail_device(rails_first(peers->rails));
	struct host_port name;
	union netaddr address;
	uint8_t bytes[16];
	uint64_t key;
	int result = parse_name(text, &name, &address, error);

	if (result < 0 ||
	    (result = check_family(peers,
				   netaddr_is_wildcard(&first->identity.bound) &&
						   first->identity.bound.any.sa_family == AF_INET6
					   ? AF_UNSPEC
					   : first->identity.bound.any.sa_family,
				   text, &address, error)) < 0)
		return result;
	if (!first->caps.resolves_names)
		return error_set(error, -EOPNOTSUPP,
				 "cannot join %.100s: multicast on %s needs rdma_cm and an IP "
				 "address, and %s",
				 text, first->identity.name, first->caps.why_no_names);
	if (!netaddr_is_multicast(&address))
		return error_set(error, -EINVAL,
				 "%.100s is not a multicast group; give one such as 239.1.2.3:7000",
				 text);

	/* On the fabric a group is its address alone, so it can be joined on only one port. */
	netaddr_to_bytes(&address, bytes);
	key = peer_table_hash(&peers->table, bytes, sizeof(bytes));
	*peer = peer_table_find(&peers->table, PEER_KEY_NAME, key);
	if (*peer && (*peer)->port != name.port)
		return error_set(error, -EADDRINUSE,
				 "this endpoint is already in %s; leave it first",
				 peer_text(*peer).text);
	if (!*peer && (result = create_from_name(peers, &name, &address, peer, error)) < 0)
		return result;
	peer_table_set_key(&peers->table, *peer, PEER_KEY_NAME, key);
	(*peer)->is_group = true;
	(*peer)->hears_self = hears_self;
	return 0;
}

int peers_add_raw(struct peers *peers, const struct route *route, struct peer **peer,
		  struct udg_error *error)
{
	const uint64_t key = peers_raw_key(peers, &route->address);
	int result;

	*peer = peer_table_find(&peers->table, PEER_KEY_INCARNATION, key);
	if (!*peer && (result = roster_add_named(peers, peer, error)) < 0)
		return result;
	peer_table_set_key(&peers->table, *peer, PEER_KEY_INCARNATION, key);
	if ((*peer)->paths && (*peer)->paths->route.qkey != route->qkey)
		(*peer)->state = UDG_PEER_HEARD; /* so that naming it makes a new handle */
	if (!peer_set_only_path(peers, *peer, rails_first(peers->rails), route))
		return error_set(error, -ENOMEM, "out of memory for another peer");
	return 0;
}
