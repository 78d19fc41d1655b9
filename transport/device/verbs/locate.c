#include "transport/device/verbs/locate.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "transport/device/verbs/cm_id.h"
#include "transport/device/verbs/result.h"
#include "transport/support/error.h"

/* How much an address is wanted when the choice is ours. */
enum preference {
	PREFER_FIRST,
	PREFER_SECOND,
	PREFER_LAST,
	PREFER_NEVER
};

struct search {
	const struct device_config *config;
	struct ibv_device **devices;
	int device_count;
	struct verbs_binding *bindings;
	size_t binding_count;
};

int verbs_list_devices(struct ibv_device ***devices, struct udg_error *error)
{
	int count = 0;

	*devices = ibv_get_device_list(&count);
	if (*devices)
		return count;
	if (errno == ENOSYS || errno == ENOENT)
		return 0;
	return error_set(error, verbs_errno(), "cannot list the RDMA devices: %s",
			 error_text(errno));
}

/* iWARP and the like have no UD queue pairs that librdmacm can find. */
static bool is_candidate(const struct search *search, struct ibv_device *device)
{
	const char *name = search->config->name;

	return device->transport_type == IBV_TRANSPORT_IB &&
	       (!name[0] || strcmp(name, ibv_get_device_name(device)) == 0);
}

static int check_for_candidates(const struct search *search, struct udg_error *error)
{
	for (int i = 0; i < search->device_count; i++)
		if (is_candidate(search, search->devices[i]))
			return 0;
	if (search->config->name[0])
		return error_set(error, -ENODEV,
				 "there is no InfiniBand or RoCE device named \"%s\". `udperf "
				 "doctor` lists the devices.",
				 search->config->name);
	return error_set(error, -ENXIO,
			 "this machine has no RDMA device for InfiniBand or RoCE. Use the udp back "
			 "end, or install the adapter's driver and ibverbs-providers.");
}

static enum preference preference_of(const struct device_config *config,
				     const union netaddr *address)
{
	const sa_family_t asked = config->bind.any.sa_family;

	if (!netaddr_is_wildcard(&config->bind))
		return PREFER_FIRST;
	if (netaddr_is_loopback(address))
		return PREFER_NEVER;
	if (address->any.sa_family == AF_INET)
		return asked == AF_INET6 ? PREFER_SECOND : PREFER_FIRST;
	if (asked == AF_INET)
		return PREFER_NEVER;
	if (IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr))
		return config->flags & UDG_USE_GID_INDEX ? PREFER_LAST : PREFER_NEVER;
	return asked == AF_INET6 ? PREFER_FIRST : PREFER_SECOND;
}

/* Binding an id is how the kernel tells which port has an address, be it IPoIB or Ethernet. */
static int survey_address(struct search *search, struct rdma_event_channel *channel,
			  union netaddr address)
{
	struct verbs_binding *binding = &search->bindings[search->binding_count];
	struct rdma_cm_id *id;
	int result;

	if (preference_of(search->config, &address) == PREFER_NEVER)
		return 0;
	netaddr_set_port(&address, 0);
	result = cm_id_bind(channel, &address, &id);
	if (result < 0)
		return result == -ENOMEM || result == -EMFILE || result == -ENFILE ? result : 0;
	if (id->verbs) {
		binding->address = address;
		binding->port = id->port_num;
		binding->gid = id->route.addr.addr.ibaddr.sgid;
		binding->pkey = be16toh(id->route.addr.addr.ibaddr.pkey);
		snprintf(binding->device, sizeof(binding->device), "%s",
			 ibv_get_device_name(id->verbs->device));
		search->binding_count++;
	}
	rdma_destroy_id(id);
	return 0;
}

static int survey_interfaces(struct search *search, struct rdma_event_channel *channel)
{
	struct ifaddrs *interfaces;
	size_t count = 1;
	int result;

	if (getifaddrs(&interfaces) < 0)
		return verbs_errno();
	for (const struct ifaddrs *entry = interfaces; entry; entry = entry->ifa_next)
		count++;
	search->bindings = calloc(count, sizeof(*search->bindings));
	result = search->bindings ? 0 : -ENOMEM;
	for (const struct ifaddrs *entry = interfaces; entry && !result; entry = entry->ifa_next) {
		const int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
		union netaddr address = { .v6.sin6_family = (sa_family_t)family };

		if ((family != AF_INET && family != AF_INET6) || !(entry->ifa_flags & IFF_UP))
			continue;
		memcpy(&address, entry->ifa_addr, netaddr_length(&address));
		result = survey_address(search, channel, address);
	}
	freeifaddrs(interfaces);
	return result;
}

static int survey(struct search *search, struct udg_error *error)
{
	struct rdma_event_channel *channel;
	int result = cm_channel_open(&channel, error);

	if (result < 0)
		return result;
	if (netaddr_is_wildcard(&search->config->bind)) {
		result = survey_interfaces(search, channel);
	} else {
		search->bindings = calloc(1, sizeof(*search->bindings));
		result = search->bindings ? survey_address(search, channel, search->config->bind)
					  : -ENOMEM;
	}
	rdma_destroy_event_channel(channel);
	if (result < 0)
		return error_set(error, result, "cannot match addresses with RDMA devices: %s",
				 error_text(result));
	return 0;
}

static bool suits(const struct search *search, const struct verbs_binding *binding,
		  struct ibv_device *device, enum preference preference)
{
	const struct device_config *config = search->config;

	return is_candidate(search, device) &&
	       strcmp(binding->device, ibv_get_device_name(device)) == 0 &&
	       (!config->device_port || binding->port == config->device_port) &&
	       preference_of(config, &binding->address) == preference;
}

/* A device that was asked for by name must not be passed over. */
static int not_served(const struct device_config *config)
{
	return config->name[0] ? -EADDRNOTAVAIL : -ENXIO;
}

static int explain_no_binding(const struct search *search, struct udg_error *error)
{
	const struct device_config *config = search->config;
	const char *device = config->name[0] ? config->name : "any RDMA device";
	char port[32] = "";

	/* To librdmacm, a device that will not open looks like one that has no address. */
	for (int i = 0; i < search->device_count; i++) {
		struct ibv_context *context;

		if (!is_candidate(search, search->devices[i]))
			continue;
		context = ibv_open_device(search->devices[i]);
		if (!context)
			return verbs_explain_open_failure(search->devices[i], error);
		ibv_close_device(context);
	}
	if (config->device_port)
		snprintf(port, sizeof(port), "port %u of ", config->device_port);
	if (netaddr_is_wildcard(&config->bind))
		return error_set(error, not_served(config),
				 "found no active IP address on %s%s. Give one to its Ethernet or "
				 "IPoIB interface, or use the udp back end.",
				 port, device);
	return error_set(error, not_served(config),
			 "%s is not an address of %s%s. Bind one that `udperf doctor` lists, or "
			 "use the udp back end.",
			 netaddr_host_text(&config->bind).text, port, device);
}

/* Opens the best port that will open, or reports the trouble with the best that would not. */
static int open_best(const struct search *search, struct verbs_port *port, union netaddr *address,
		     struct udg_error *error)
{
	const struct device_config *config = search->config;
	const bool any_will_do = netaddr_is_wildcard(&config->bind) && !config->name[0];
	int first_failure = 0;

	for (enum preference level = PREFER_FIRST; level < PREFER_NEVER; level++) {
		for (int d = 0; d < search->device_count; d++) {
			for (size_t b = 0; b < search->binding_count; b++) {
				const struct verbs_binding *binding = &search->bindings[b];
				int result;

				if (!suits(search, binding, search->devices[d], level))
					continue;
				result = verbs_port_open(port, search->devices[d], binding, config,
							 first_failure ? NULL : error);
				if (result == 0) {
					*address = binding->address;
					return 0;
				}
				if (!first_failure && !(result == -ENETDOWN && any_will_do))
					first_failure = result;
			}
		}
	}
	return first_failure ? first_failure : explain_no_binding(search, error);
}

int verbs_locate(const struct device_config *config, struct verbs_port *port,
		 union netaddr *address, struct udg_error *error)
{
	struct search search = { .config = config };
	const bool is_loopback = netaddr_is_loopback(&config->bind);
	int result = 0;

	/* Plain loopback use never pays for loading the providers. */
	if (!is_loopback || config->name[0]) {
		search.device_count = verbs_list_devices(&search.devices, error);
		if (search.device_count < 0)
			return search.device_count;
		result = check_for_candidates(&search, error);
	}
	if (result == 0 && is_loopback)
		result = error_set(error, not_served(config),
				   "no RDMA device serves the loopback address %s. Bind an address "
				   "that `udperf doctor` lists, or use the udp back end.",
				   netaddr_host_text(&config->bind).text);
	if (result == 0)
		result = survey(&search, error);
	if (result == 0)
		result = open_best(&search, port, address, error);
	free(search.bindings);
	if (search.devices)
		ibv_free_device_list(search.devices);
	return result;
}
