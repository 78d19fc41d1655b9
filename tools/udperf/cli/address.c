#include "tools/udperf/cli/address.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>

#include "tools/udperf/support/util.h"

enum fitness {
	FIT_NONE,
	FIT_BROKEN, /* it will not open, which must be an error and not a quiet fallback */
	FIT_NO_ADDRESS,
	FIT_ACTIVE,
	FIT_SERVES_HOST
};

struct search {
	const struct options *options;
	struct data_hosts *hosts;
	enum fitness best;
};

bool host_is_loopback(const char *numeric)
{
	return strncmp(numeric, "127.", 4) == 0 || strcmp(numeric, "::1") == 0;
}

bool host_is_wildcard(const char *numeric)
{
	return numeric[strspn(numeric, "0.:")] == '\0';
}

void address_name_wildcard(struct udg_info *info, const char *host)
{
	char bound[HOST_CAPACITY];
	uint64_t port;

	if (parse_host(info->address, bound, &port) && host_is_wildcard(bound))
		join_host(info->address, sizeof(info->address), host, info->port);
}

/* On RoCE a GID is an IP address. A link-local one is of no use without its interface. */
static bool gid_host(const struct udg_gid *gid, char host[HOST_CAPACITY])
{
	struct in6_addr address;

	memcpy(&address, gid->gid, sizeof(address));
	if (gid->roce_version == 0 || IN6_IS_ADDR_LINKLOCAL(&address))
		return false;
	if (IN6_IS_ADDR_V4MAPPED(&address))
		return inet_ntop(AF_INET, gid->gid + 12, host, HOST_CAPACITY) != NULL;
	return inet_ntop(AF_INET6, &address, host, HOST_CAPACITY) != NULL;
}

static enum fitness judge(const struct search *search, const struct udg_port_info *port,
			  char host[HOST_CAPACITY])
{
	const uint64_t gid_index = search->options->gid_index;
	char candidate[HOST_CAPACITY];

	string_format(host, HOST_CAPACITY, "%s", port->address);
	if (port->error)
		return FIT_BROKEN;
	for (uint32_t i = 0; i < port->gid_count; i++) {
		if (gid_host(&port->gids[i], candidate) &&
		    (gid_index == UNSET ? strcmp(candidate, search->hosts->udp) == 0
					: gid_index == port->gids[i].index))
			memcpy(host, candidate, HOST_CAPACITY);
	}
	if (strcmp(host, search->hosts->udp) == 0)
		return FIT_SERVES_HOST;
	if (!port->active || port->gid_index < 0)
		return FIT_NONE;
	return host[0] ? FIT_ACTIVE : FIT_NO_ADDRESS;
}

static void visit_port(const struct udg_port_info *port, void *user)
{
	struct search *search = user;
	const struct options *options = search->options;
	char host[HOST_CAPACITY];

	if ((options->device && strcmp(options->device, port->device) != 0) ||
	    (options->device_port && !port->error && options->device_port != port->device_port))
		return;
	const enum fitness fitness = judge(search, port, host);

	if (fitness > search->best) {
		search->best = fitness;
		string_format(search->hosts->port, sizeof(search->hosts->port), "%s:%u",
			      port->device, port->device_port);
		memcpy(search->hosts->verbs, host, HOST_CAPACITY);
	}
}

void data_hosts_find(struct data_hosts *hosts, const struct options *options,
		     const char *control_host)
{
	struct search search = { options, hosts, FIT_NONE };
	uint64_t no_port;

	memset(hosts, 0, sizeof(*hosts));
	parse_host(options->bind ? options->bind : control_host, hosts->udp, &no_port);
	if (options->backend != UDG_BACKEND_UDP)
		udg_port_list(visit_port, &search, NULL);
	hosts->has_rdma = search.best != FIT_NONE;
	if (options->bind) {
		memcpy(hosts->verbs, hosts->udp, HOST_CAPACITY);
		hosts->has_rdma &= search.best != FIT_ACTIVE && search.best != FIT_NO_ADDRESS;
	}
}

const char *data_hosts_choose(const struct data_hosts *hosts, const struct options *options)
{
	/* Rails have their own addresses. Those of `all` start with the one that is bound. */
	if (options->rails)
		return options->bind || strcasecmp(options->rails, "all") == 0 ? hosts->udp : "";
	if (options->backend == UDG_BACKEND_VERBS)
		return hosts->verbs;
	if (options->backend == UDG_BACKEND_UDP || !hosts->has_rdma || options->bind)
		return hosts->udp;
	/* To the library, `auto` on a loopback address means udp. */
	return host_is_loopback(hosts->verbs) ? "" : hosts->verbs;
}
