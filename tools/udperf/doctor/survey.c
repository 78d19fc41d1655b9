#include "tools/udperf/doctor/survey.h"

#include <arpa/inet.h>
#include <glob.h>
#include <linux/capability.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <udgram.h>

#include "tools/udperf/support/json.h"

static const char *link_layer_name(enum udg_link_layer layer)
{
	if (layer == UDG_LINK_INFINIBAND)
		return "infiniband";
	return layer == UDG_LINK_ETHERNET ? "ethernet" : "unknown";
}

static json_t *describe_gids(const struct udg_port_info *port)
{
	json_t *gids = json_array();

	for (uint32_t i = 0; i < port->gid_count; i++) {
		const struct udg_gid *entry = &port->gids[i];
		char text[INET6_ADDRSTRLEN];
		json_t *gid = json_object();

		put_count(gid, "index", entry->index);
		put_text(gid, "gid", inet_ntop(AF_INET6, entry->gid, text, sizeof(text)));
		put_count(gid, "roce_version", entry->roce_version);
		put_text(gid, "interface", entry->interface);
		json_array_append_new(gids, gid);
	}
	return gids;
}

static void add_port(const struct udg_port_info *port, void *devices)
{
	json_t *device = json_object();

	put_text(device, "name", port->device);
	if (port->error) {
		put_text(device, "error", strerror(abs(port->error)));
	} else {
		put_count(device, "port", port->device_port);
		put_flag(device, "active", port->active);
		put_text(device, "link_layer", link_layer_name(port->link_layer));
		put_count(device, "mtu", port->mtu);
		put_count(device, "lid", port->lid);
		put_text(device, "address", port->address);
		json_object_set_new(device, "gid_index", json_integer(port->gid_index));
		json_object_set_new(device, "gids", describe_gids(port));
		put_count(device, "max_qp_wr", port->max_qp_wr);
		put_count(device, "max_srq_wr", port->max_srq_wr);
		put_count(device, "max_mr", port->max_mr);
		put_count(device, "max_mr_size",
			  port->max_mr_size > INT64_MAX ? INT64_MAX : port->max_mr_size);
	}
	json_array_append_new(devices, device);
}

static size_t count_paths(const char *pattern)
{
	glob_t found;

	if (glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
		return 0;

	const size_t count = found.gl_pathc;
	globfree(&found);
	return count;
}

/* The number after `prefix` on the first line that starts with it, or zero. */
static uint64_t read_number(const char *path, const char *prefix, int base)
{
	FILE *file = fopen(path, "re");
	uint64_t value = 0;
	char line[256];

	if (!file)
		return 0;
	while (fgets(line, sizeof(line), file)) {
		if (strncmp(line, prefix, strlen(prefix)) == 0) {
			value = strtoull(line + strlen(prefix), NULL, base);
			break;
		}
	}
	fclose(file);
	return value;
}

/* The kernel honours CAP_IPC_LOCK only in the first user namespace, which maps every id. */
static bool is_exempt_from_memlock(void)
{
	return (read_number("/proc/self/status", "CapEff:", 16) >> CAP_IPC_LOCK & 1) &&
	       read_number("/proc/self/uid_map", "         0          0", 10) == UINT32_MAX;
}

static json_t *describe_limit(rlim_t limit)
{
	return json_integer(limit > INT64_MAX ? MEMLOCK_UNLIMITED : (json_int_t)limit);
}

void survey_machine(json_t *report)
{
	json_t *devices = json_array();
	json_t *kernel = json_object();
	json_t *buffers = json_object();
	struct rlimit memlock = { 0 };
	struct udg_error error;

	if (udg_port_list(add_port, devices, &error) < 0)
		put_text(report, "devices_error", error.message);
	json_object_set_new(report, "devices", devices);

	put_count(kernel, "adapters", count_paths("/sys/class/infiniband/*"));
	put_count(kernel, "verbs_nodes", count_paths("/dev/infiniband/uverbs*"));
	put_flag(kernel, "rdma_cm_node", count_paths("/dev/infiniband/rdma_cm") > 0);
	json_object_set_new(report, "kernel", kernel);

	getrlimit(RLIMIT_MEMLOCK, &memlock);
	json_object_set_new(report, "memlock_bytes", describe_limit(memlock.rlim_cur));
	json_object_set_new(report, "memlock_hard_bytes", describe_limit(memlock.rlim_max));
	put_flag(report, "memlock_exempt", is_exempt_from_memlock());

	put_count(buffers, "rmem_max", read_number("/proc/sys/net/core/rmem_max", "", 10));
	put_count(buffers, "wmem_max", read_number("/proc/sys/net/core/wmem_max", "", 10));
	json_object_set_new(report, "socket_buffers", buffers);
}
