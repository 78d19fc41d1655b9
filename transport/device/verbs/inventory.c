/* udg_port_list(): every RDMA port of the machine, and what udg_open() would make of it. */
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "transport/device/verbs/locate.h"
#include "transport/device/verbs/result.h"
#include "transport/device/verbs/survey.h"
#include "transport/support/error.h"

struct visitor {
	void (*visit)(const struct udg_port_info *port, void *user);
	void *user;
	int count;
};

static void report(struct visitor *visitor, const struct udg_port_info *info)
{
	visitor->visit(info, visitor->user);
	visitor->count++;
}

static struct udg_gid describe_gid(const struct ibv_gid_entry *entry)
{
	struct udg_gid gid = { .index = entry->gid_index };

	_Static_assert(sizeof(gid.interface) >= IF_NAMESIZE, "an interface's name must fit");
	memcpy(gid.gid, entry->gid.raw, sizeof(gid.gid));
	if (entry->gid_type != IBV_GID_TYPE_IB)
		gid.roce_version = entry->gid_type == IBV_GID_TYPE_ROCE_V2 ? 2 : 1;
	if (entry->ndev_ifindex && !if_indextoname(entry->ndev_ifindex, gid.interface))
		gid.interface[0] = '\0';
	return gid;
}

static void describe_choice(struct udg_port_info *info)
{
	struct device_config config = { .device_port = info->device_port };
	struct verbs_port port;
	union netaddr address;

	memcpy(config.name, info->device, sizeof(config.name));
	if (verbs_locate(&config, &port, &address, NULL) < 0)
		return;
	if (!netaddr_is_wildcard(&address))
		snprintf(info->address, sizeof(info->address), "%s",
			 netaddr_host_text(&address).text);
	info->gid_index = (int32_t)port.gid.gid_index;
	verbs_port_close(&port);
}

/* `info` comes with the device's own fields and the port's number. */
static int visit_port(struct visitor *visitor, struct ibv_context *context,
		      struct udg_port_info info, const struct ibv_gid_entry *entries, int count)
{
	struct ibv_port_attr attr;
	struct udg_gid *gids;
	const int result = verbs_result(ibv_query_port(context, (uint8_t)info.device_port, &attr));

	if (result < 0)
		return result;
	gids = calloc((size_t)count + 1, sizeof(*gids));
	if (!gids)
		return -ENOMEM;
	for (int i = 0; i < count; i++)
		if (entries[i].port_num == info.device_port)
			gids[info.gid_count++] = describe_gid(&entries[i]);
	info.gids = gids;
	info.active = verbs_port_is_up(&attr);
	info.mtu = verbs_mtu_bytes(attr.active_mtu);
	info.link_layer = UDG_LINK_ETHERNET;
	if (attr.link_layer != IBV_LINK_LAYER_ETHERNET) {
		info.link_layer = attr.link_layer ? UDG_LINK_INFINIBAND : UDG_LINK_UNKNOWN;
		info.lid = attr.lid;
	}
	describe_choice(&info);
	report(visitor, &info);
	free(gids);
	return 0;
}

static int visit_ports(struct visitor *visitor, struct ibv_context *context,
		       struct udg_port_info info)
{
	struct ibv_gid_entry *entries;
	struct ibv_device_attr attr;
	int result = verbs_result(ibv_query_device(context, &attr));
	int count;

	if (result < 0)
		return result;
	count = verbs_gid_table(context, attr.phys_port_cnt, &entries);
	if (count < 0)
		return count;
	info.max_qp_wr = (uint32_t)attr.max_qp_wr;
	info.max_srq_wr = attr.max_srq ? (uint32_t)attr.max_srq_wr : 0;
	info.max_mr = (uint32_t)attr.max_mr;
	info.max_mr_size = attr.max_mr_size;
	while (result == 0 && ++info.device_port <= attr.phys_port_cnt)
		result = visit_port(visitor, context, info, entries, count);
	free(entries);
	return result;
}

static void visit_device(struct visitor *visitor, struct ibv_device *device)
{
	struct udg_port_info info = { .size = sizeof(info), .gid_index = -1 };
	struct ibv_context *context;

	snprintf(info.device, sizeof(info.device), "%s", ibv_get_device_name(device));
	context = ibv_open_device(device);
	info.error = context ? visit_ports(visitor, context, info) : verbs_errno();
	if (context)
		ibv_close_device(context);
	if (info.error)
		report(visitor, &info);
}

int udg_port_list(void (*visit)(const struct udg_port_info *port, void *user), void *user,
		  struct udg_error *error)
{
	struct visitor visitor = { .visit = visit, .user = user };
	struct ibv_device **devices;
	int count;

	if (!visit)
		return error_set(error, -EINVAL, "udg_port_list() needs a function to call");
	count = verbs_list_devices(&devices, error);
	if (count < 0)
		return count;
	for (int i = 0; i < count; i++)
		visit_device(&visitor, devices[i]);
	if (devices)
		ibv_free_device_list(devices);
	return visitor.count;
}
