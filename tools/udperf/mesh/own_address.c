#include "tools/udperf/mesh/own_address.h"

#include <netdb.h>
#include <string.h>

#include "tools/udperf/cli/address.h"
#include "tools/udperf/control/tcp.h"
#include "tools/udperf/support/util.h"

bool host_resolve(const char *name, char numeric[HOST_CAPACITY], struct udg_error *error)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct addrinfo *list;
	const int code = getaddrinfo(name, NULL, &hints, &list);

	if (code != 0)
		return fail(error, "cannot resolve '%s': %s. Check the name, or give an address",
			    name, gai_strerror(code));
	getnameinfo(list->ai_addr, list->ai_addrlen, numeric, HOST_CAPACITY, NULL, 0,
		    NI_NUMERICHOST);
	freeaddrinfo(list);
	return true;
}

void own_address_choose(struct own_address *address, const struct options *options,
			const struct seat *seat, int control_fd)
{
	char control_host[HOST_CAPACITY];
	struct data_hosts hosts;

	tcp_local_host(control_fd, control_host);
	data_hosts_find(&hosts, options, seat->own_host[0] ? seat->own_host : control_host);

	const char *bind = data_hosts_choose(&hosts, options);
	const char *offer = bind;

	if (host_is_wildcard(bind))
		offer = host_is_wildcard(hosts.udp) ? control_host : hosts.udp;
	/* A rank with no RDMA port may have no route to our port's address. */
	address->udp_offer[0] = '\0';
	if (options->backend == UDG_BACKEND_AUTO && !options->bind &&
	    strcmp(offer, hosts.udp) != 0) {
		bind = "";
		if (!seat->spans_machines || !host_is_loopback(hosts.udp))
			memcpy(address->udp_offer, hosts.udp, sizeof(address->udp_offer));
	}

	/*
	 * Debian maps a machine's own name to 127.0.1.1, so the ranks on rank 0's machine may reach
	 * it over loopback. The others know that machine by a better address than they do.
	 */
	if (seat->spans_machines && host_is_loopback(offer))
		bind = offer = "";
	join_host(address->bind, sizeof(address->bind), bind, seat->own_port);
	string_format(address->offer, sizeof(address->offer), "%s", offer);
}
