#include "transport/device/verbs/port.h"

#include <stdlib.h>
#include <string.h>

#include "transport/device/verbs/result.h"
#include "transport/support/error.h"

#define PKEY_FULL_MEMBER 0x8000u
#define PKEY_DEFAULT 0xffffu

int verbs_gid_table(struct ibv_context *context, uint8_t port_count, struct ibv_gid_entry **entries)
{
	size_t capacity = 1;
	ssize_t count;

	for (uint32_t number = 1; number <= port_count; number++) {
		struct ibv_port_attr attr;
		const int result = verbs_result(ibv_query_port(context, (uint8_t)number, &attr));

		if (result < 0)
			return result;
		capacity += (size_t)attr.gid_tbl_len;
	}
	*entries = calloc(capacity, sizeof(**entries));
	if (!*entries)
		return -ENOMEM;
	count = ibv_query_gid_table(context, *entries, capacity, 0);
	if (count < 0) {
		free(*entries);
		*entries = NULL;
		return verbs_code((int)-count);
	}
	return (int)count;
}

static const char *name_of(const struct verbs_port *port)
{
	return ibv_get_device_name(port->context->device);
}

static bool has_address(const struct verbs_binding *binding)
{
	return binding->address.any.sa_family != AF_UNSPEC;
}

static bool is_link_local(const union ibv_gid *gid)
{
	return gid->raw[0] == 0xfe && (gid->raw[1] & 0xc0) == 0x80;
}

/* On InfiniBand the upper half is the subnet's prefix, which its manager may change. */
static bool is_our_gid(const struct verbs_port *port, const struct ibv_gid_entry *entry)
{
	/* An address handle has only 8 bits for the index. */
	if (entry->port_num != port->number || entry->gid_index > UINT8_MAX)
		return false;
	if (!port->is_roce)
		return entry->gid.global.interface_id == port->gid.gid.global.interface_id;
	return memcmp(entry->gid.raw, port->gid.gid.raw, sizeof(entry->gid.raw)) == 0 &&
	       entry->gid_type == port->gid.gid_type &&
	       (!port->interface || entry->ndev_ifindex == port->interface);
}

static int find_gid(const struct verbs_port *port, struct ibv_gid_entry *found)
{
	struct ibv_gid_entry *entries;
	const int count = verbs_gid_table(port->context, port->limits.phys_port_cnt, &entries);
	int result = -EADDRNOTAVAIL;

	if (count < 0)
		return count;
	for (int i = 0; i < count; i++) {
		/* Of two equal entries, stay with the one in use. */
		if (is_our_gid(port, &entries[i]) &&
		    (result < 0 || entries[i].gid_index == port->gid.gid_index)) {
			*found = entries[i];
			result = 0;
		}
	}
	free(entries);
	return result;
}

static int read_pkey(const struct verbs_port *port, uint32_t index, uint16_t *pkey)
{
	__be16 value = 0;
	const int result =
		verbs_result(ibv_query_pkey(port->context, port->number, (int)index, &value));

	*pkey = be16toh(value);
	return result;
}

static bool same_partition(uint16_t a, uint16_t b)
{
	return (a | PKEY_FULL_MEMBER) == (b | PKEY_FULL_MEMBER);
}

/* Returns the index of our P_Key, or else of the same partition's other membership. */
static int find_pkey(const struct verbs_port *port, uint16_t table_length, uint16_t *found)
{
	int index = -EADDRNOTAVAIL;

	for (uint16_t i = 0; i < table_length; i++) {
		uint16_t pkey;
		const int result = read_pkey(port, i, &pkey);

		if (result < 0)
			return result;
		if (!same_partition(pkey, port->pkey))
			continue;
		*found = pkey;
		index = i;
		if (pkey == port->pkey)
			break;
	}
	return index;
}

static int choose_gid_by_index(struct verbs_port *port, const struct verbs_binding *binding,
			       uint32_t index, struct udg_error *error)
{
	struct ibv_gid_entry entry;

	if (ibv_query_gid_ex(port->context, port->number, index, &entry, 0))
		return error_set(error, -EINVAL,
				 "%s port %u has no GID at index %u. `udperf doctor` lists them.",
				 name_of(port), port->number, index);
	/* Peers reach a RoCE endpoint at the GID that its address spells. */
	port->gid.gid_type = entry.gid_type;
	if (port->is_roce && has_address(binding) && !is_our_gid(port, &entry))
		return error_set(error, -EINVAL,
				 "GID %u of %s port %u is not that of the address %s. Leave the "
				 "index unset, or bind the address that it stands for.",
				 index, name_of(port), port->number,
				 netaddr_host_text(&binding->address).text);
	port->gid = entry;
	return 0;
}

/* RoCEv2 before RoCEv1, and then a GID that can be routed. Zero is for one that is of no use. */
static int merit_of(const struct verbs_port *port, const struct ibv_gid_entry *entry)
{
	if (entry->port_num != port->number || entry->gid_index > UINT8_MAX)
		return 0;
	if (!port->is_roce)
		return 1;
	return (entry->gid_type == IBV_GID_TYPE_ROCE_V2 ? 3 : 1) + !is_link_local(&entry->gid);
}

static int choose_any_gid(struct verbs_port *port, struct udg_error *error)
{
	struct ibv_gid_entry *entries;
	const int count = verbs_gid_table(port->context, port->limits.phys_port_cnt, &entries);
	int best = 0;

	if (count < 0)
		return error_set(error, count, "cannot read the GIDs of %s: %s", name_of(port),
				 error_text(count));
	for (int i = 0; i < count; i++) {
		if (merit_of(port, &entries[i]) > best) {
			best = merit_of(port, &entries[i]);
			port->gid = entries[i];
		}
	}
	free(entries);
	if (!best)
		return error_set(
			error, -ENETDOWN,
			"%s port %u has no GID. Check that its interface is up, and in this "
			"network namespace.",
			name_of(port), port->number);
	return 0;
}

static int choose_gid(struct verbs_port *port, const struct verbs_binding *binding,
		      const struct device_config *config, struct udg_error *error)
{
	struct ibv_gid_entry entry;
	int result;

	port->gid.gid = binding->gid;
	if (port->is_roce)
		port->gid.gid_type = IBV_GID_TYPE_ROCE_V2;
	if (config->flags & UDG_USE_GID_INDEX)
		return choose_gid_by_index(port, binding, config->gid_index, error);
	if (!has_address(binding))
		return choose_any_gid(port, error);
	result = find_gid(port, &entry);
	if (result == -EADDRNOTAVAIL && port->is_roce) {
		port->gid.gid_type = IBV_GID_TYPE_ROCE_V1;
		result = find_gid(port, &entry);
	}
	if (result < 0)
		return error_set(error, result,
				 "cannot find the GID of %s on %s port %u: %s. `udperf doctor` "
				 "lists the port's GIDs.",
				 netaddr_host_text(&binding->address).text, name_of(port),
				 port->number, error_text(result));
	port->gid = entry;
	return 0;
}

/* Limited members cannot talk to each other, so any full membership beats a limited default. */
static uint16_t pkey_without_ipoib(const struct verbs_port *port, uint16_t table_length)
{
	uint16_t first_full = 0;
	uint16_t pkey;

	for (uint16_t i = 0; i < table_length && read_pkey(port, i, &pkey) == 0; i++) {
		if (pkey == PKEY_DEFAULT)
			return pkey;
		if (!first_full && pkey > PKEY_FULL_MEMBER)
			first_full = pkey;
	}
	return first_full ? first_full : PKEY_DEFAULT;
}

static int choose_pkey(struct verbs_port *port, const struct verbs_binding *binding,
		       const struct device_config *config, uint16_t table_length,
		       struct udg_error *error)
{
	uint16_t found = 0;
	int index;

	if (config->flags & UDG_USE_PKEY_INDEX) {
		if (config->pkey_index >= table_length ||
		    read_pkey(port, config->pkey_index, &port->pkey) < 0 ||
		    same_partition(port->pkey, 0))
			return error_set(error, -EINVAL,
					 "%s port %u has no P_Key at index %u. Leave the index "
					 "unset to use the partition of the bound address.",
					 name_of(port), port->number, config->pkey_index);
		port->pkey_index = (uint16_t)config->pkey_index;
		return 0;
	}
	if (config->pkey)
		port->pkey = (uint16_t)config->pkey;
	else if (port->is_roce)
		port->pkey = PKEY_DEFAULT;
	else
		port->pkey = has_address(binding) ? binding->pkey
						  : pkey_without_ipoib(port, table_length);
	port->pkey |= PKEY_FULL_MEMBER;
	index = same_partition(port->pkey, 0) ? -EINVAL : find_pkey(port, table_length, &found);
	if (index < 0)
		return error_set(error, index,
				 "cannot find the P_Key 0x%04x on %s port %u: %s. Name a partition "
				 "that the subnet manager has given this port.",
				 port->pkey, name_of(port), port->number, error_text(index));
	port->pkey = found;
	port->pkey_index = (uint16_t)index;
	return 0;
}

/* No attribute tells. A failure for any other reason is left for the real queues to explain. */
static bool refuses_ud(struct ibv_context *context)
{
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = pd ? ibv_create_cq(context, 2, NULL, NULL, 0) : NULL;
	struct ibv_qp_init_attr init = {
		.send_cq = cq,
		.recv_cq = cq,
		.qp_type = IBV_QPT_UD,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 }
	};
	bool refuses = false;

	if (cq) {
		struct ibv_qp *qp;

		errno = EINVAL; /* for a provider that sets none */
		qp = ibv_create_qp(pd, &init);
		if (qp)
			ibv_destroy_qp(qp);
		else
			refuses = errno == EOPNOTSUPP || errno == ENOSYS || errno == EINVAL;
		ibv_destroy_cq(cq);
	}
	if (pd)
		ibv_dealloc_pd(pd);
	return refuses;
}

static int explain_inactive(const struct verbs_port *port, const struct ibv_port_attr *attr,
			    struct udg_error *error)
{
	if (!port->is_roce && (attr->state == IBV_PORT_INIT || attr->state == IBV_PORT_ARMED))
		return error_set(error, -ENETDOWN,
				 "%s port %u has a link, but no subnet manager has made it active. "
				 "Start one, such as opensm, on the fabric.",
				 name_of(port), port->number);
	return error_set(error, -ENETDOWN, "%s port %u is not active. Check its cable%s.",
			 name_of(port), port->number,
			 port->is_roce ? ", and that its interface is up" : "");
}

static int examine(struct verbs_port *port, const struct verbs_binding *binding,
		   const struct device_config *config, struct udg_error *error)
{
	struct ibv_port_attr attr;
	int result = verbs_result(ibv_query_device(port->context, &port->limits));

	if (result == 0)
		result = verbs_result(ibv_query_port(port->context, port->number, &attr));
	if (result != 0)
		return error_set(error, result,
				 "cannot query %s port %u: %s. See the kernel's log.",
				 name_of(port), port->number, error_text(result));
	port->quirks = verbs_quirks_of(port->limits.vendor_id);
	port->is_roce = attr.link_layer == IBV_LINK_LAYER_ETHERNET;
	port->needs_grh = port->is_roce || (attr.flags & IBV_QPF_GRH_REQUIRED);
	port->mtu = verbs_mtu_bytes(attr.active_mtu);
	port->lid = port->is_roce ? 0 : attr.lid;
	if (!verbs_port_is_up(&attr) || !port->mtu)
		return explain_inactive(port, &attr, error);
	if (refuses_ud(port->context))
		return error_set(
			error, -EOPNOTSUPP,
			"%s has no UD queue pairs. Use another adapter, or the udp back end.",
			name_of(port));
	result = choose_gid(port, binding, config, error);
	if (result < 0)
		return result;
	if (port->is_roce && is_link_local(&port->gid.gid))
		port->interface = port->gid.ndev_ifindex;
	return choose_pkey(port, binding, config, attr.pkey_tbl_len, error);
}

int verbs_explain_open_failure(struct ibv_device *device, int result, struct udg_error *error)
{
	return error_set(error, result,
			 "cannot open the RDMA device %s: %s. Check that you may use "
			 "/dev/infiniband/%s, or choose the udp back end.",
			 ibv_get_device_name(device), error_text(result), device->dev_name);
}

int verbs_port_open(struct verbs_port *port, const struct verbs_binding *binding,
		    const struct device_config *config, struct udg_error *error)
{
	int result;

	*port = (struct verbs_port){ .context = ibv_open_device(binding->device),
				     .number = binding->port,
				     .interface = binding->interface };
	if (!port->context)
		return verbs_explain_open_failure(binding->device, verbs_errno(), error);
	result = examine(port, binding, config, error);
	if (result < 0)
		verbs_port_close(port);
	return result;
}

void verbs_port_close(struct verbs_port *port)
{
	if (port->context)
		ibv_close_device(port->context);
	port->context = NULL;
}

static bool gid_holds(const struct verbs_port *port)
{
	struct ibv_gid_entry entry;

	return ibv_query_gid_ex(port->context, port->number, port->gid.gid_index, &entry, 0) == 0 &&
	       is_our_gid(port, &entry) &&
	       entry.gid.global.subnet_prefix == port->gid.gid.global.subnet_prefix;
}

static bool pkey_holds(const struct verbs_port *port)
{
	uint16_t pkey;

	return read_pkey(port, port->pkey_index, &pkey) == 0 && pkey == port->pkey;
}

bool verbs_port_tables_hold(const struct verbs_port *port)
{
	return gid_holds(port) && pkey_holds(port);
}

int verbs_port_refresh(struct verbs_port *port)
{
	enum refresh_result change = REFRESH_UNCHANGED;
	struct ibv_gid_entry gid = port->gid;
	struct ibv_port_attr attr;
	int result = verbs_result(ibv_query_port(port->context, port->number, &attr));

	if (result < 0)
		return result;
	/* Receive slots were cut for the old MTU, and peers were told of it. */
	if (verbs_port_is_up(&attr) && verbs_mtu_bytes(attr.active_mtu) != port->mtu)
		return -ENODEV;
	if (!port->is_roce && !attr.lid)
		return -EADDRNOTAVAIL;
	if (!gid_holds(port)) {
		result = find_gid(port, &gid);
		if (result < 0)
			return result;
		change = REFRESH_NEW_PATHS;
	}
	if (!pkey_holds(port)) {
		uint16_t pkey = 0;

		result = find_pkey(port, attr.pkey_tbl_len, &pkey);
		if (result < 0)
			return result;
		port->pkey = pkey;
		port->pkey_index = (uint16_t)result;
		change = REFRESH_NEEDS_RESET; /* a QP takes its index on the way up from RESET */
	}
	if (!port->is_roce && attr.lid != port->lid) {
		port->lid = attr.lid;
		change = MAX(change, REFRESH_NEW_PATHS);
	}
	port->gid = gid;
	return (int)change;
}

struct fabric_address verbs_port_address(const struct verbs_port *port, uint32_t qpn)
{
	struct fabric_address address = { .qpn = qpn, .lid = port->lid, .flags = FABRIC_HAS_GID };

	memcpy(address.gid, port->gid.gid.raw, sizeof(address.gid));
	if (port->gid.gid_type == IBV_GID_TYPE_ROCE_V2)
		address.flags |= FABRIC_GID_IS_IP;
	return address;
}
