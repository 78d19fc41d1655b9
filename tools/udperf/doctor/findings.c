#include "tools/udperf/doctor/findings.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "tools/udperf/support/json.h"
#include "tools/udperf/support/units.h"
#include "tools/udperf/support/util.h"

#define ENDPOINT_LOCKS_AT_MOST (4 * MEBIBYTE)
#define SOCKET_BUFFER_WANTED (4 * MEBIBYTE)
#define LARGEST_MTU 4096

#define RAISE_MEMLOCK                                                                              \
	"Raise it with `ulimit -l`, memlock in /etc/security/limits.conf, LimitMEMLOCK= for a "    \
	"service, or `--ulimit memlock=-1` for a container."

PRINTF_LIKE(4)
static void find(json_t *findings, const char *severity, const char *remedy, const char *format,
		 ...)
{
	json_t *finding = json_object();
	char message[768];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	put_text(finding, "severity", severity);
	put_text(finding, "message", message);
	put_text(finding, "remedy", remedy);
	json_array_append_new(findings, finding);
}

/* Each layer between the adapter and a program can be the one that is missing. */
static void explain_no_device(json_t *findings, const json_t *report)
{
	const json_t *kernel = json_object_get(report, "kernel");

	if (get_count(kernel, "adapters") == 0)
		find(findings, "info",
		     "If it has an adapter, load its driver (`modprobe mlx5_ib`, for one). To try "
		     "verbs without one: `rdma link add rxe0 type rxe netdev INTERFACE`.",
		     "This machine has no RDMA device, so udgram uses udp.");
	else if (get_count(kernel, "verbs_nodes") == 0)
		find(findings, "error",
		     "Run `modprobe ib_uverbs`, or give a container `--device /dev/infiniband`.",
		     "The kernel has an RDMA device, but /dev/infiniband/uverbs* is missing.");
	else
		find(findings, "error",
		     "Install the adapter's provider (ibverbs-providers on Debian).",
		     "The kernel has an RDMA device, but libibverbs lists none. %s",
		     get_text(report, "devices_error"));
}

static bool uses_roce_v1(const json_t *port)
{
	const json_t *gids = json_object_get(port, "gids");

	for (size_t i = 0; i < json_array_size(gids); i++) {
		const json_t *gid = json_array_get(gids, i);

		if (json_equal(json_object_get(gid, "index"), json_object_get(port, "gid_index")))
			return get_count(gid, "roce_version") == 1;
	}
	return false;
}

/* Returns whether an endpoint could use the port. */
static bool examine_port(json_t *findings, const json_t *port)
{
	const bool ethernet = strcmp(get_text(port, "link_layer"), "ethernet") == 0;
	char name[UDG_DEVICE_NAME_MAX + 16];

	if (get_text(port, "error")[0]) {
		find(findings, "error",
		     "Check the permissions of /dev/infiniband/uverbs*, and dmesg.",
		     "%s will not open: %s.", get_text(port, "name"), get_text(port, "error"));
		return false;
	}
	string_format(name, sizeof(name), "%s port %u", get_text(port, "name"),
		      (unsigned)get_count(port, "port"));
	if (!get_flag(port, "active")) {
		find(findings, "warning",
		     ethernet ? "Check the cable, and that its interface is up (`ip link`)."
			      : "Check the cable, and that a subnet manager runs (`sminfo`).",
		     "%s is down.", name);
		return false;
	}
	if (!get_text(port, "address")[0]) {
		find(findings, "warning",
		     ethernet ? "Give its interface one with `ip address add`."
			      : "Run `modprobe ib_ipoib`, and give the IPoIB interface an address.",
		     "%s has no IP address, by which peers would find it.", name);
		return false;
	}
	if (uses_roce_v1(port))
		find(findings, "warning", "Enable RoCEv2 on the adapter, or choose a GID with -x.",
		     "%s would use RoCEv1, which does not cross routers.", name);
	if (get_count(port, "mtu") < LARGEST_MTU)
		find(findings, "info",
		     ethernet ? "For 4096, set an MTU of 4200 or more on its interface and the "
				"switch."
			      : "For 4096, raise the partition's MTU in the subnet manager.",
		     "%s has an MTU of %u, so longer messages take several packets.", name,
		     (unsigned)get_count(port, "mtu"));
	return true;
}

static void examine_memlock(json_t *findings, const json_t *report)
{
	const json_int_t soft = json_integer_value(json_object_get(report, "memlock_bytes"));
	const json_int_t hard = json_integer_value(json_object_get(report, "memlock_hard_bytes"));
	const char *remedy = hard == soft ? RAISE_MEMLOCK
					  : "The hard limit is higher: run `ulimit -l hard` first.";

	if (soft < 0 || get_flag(report, "memlock_exempt"))
		return;
	if ((uint64_t)soft < ENDPOINT_LOCKS_AT_MOST)
		find(findings, "warning", remedy,
		     "The locked-memory limit (memlock) is %s. An endpoint locks up to 4 MiB, so "
		     "it "
		     "will shrink its queues or fail to open.",
		     show_bytes((uint64_t)soft).text);
	else if ((uint64_t)soft < 1024 * MEBIBYTE)
		find(findings, "info", remedy,
		     "The locked-memory limit (memlock) is %s. That is enough for an endpoint; "
		     "zero-copy sends from more memory than that are copied.",
		     show_bytes((uint64_t)soft).text);
}

static void examine_devices(json_t *findings, const json_t *report)
{
	const json_t *ports = json_object_get(report, "devices");
	bool usable = false;

	for (size_t i = 0; i < json_array_size(ports); i++)
		usable |= examine_port(findings, json_array_get(ports, i));
	if (!usable)
		find(findings, "error", "Mend one of the ports above.",
		     "No RDMA port can be used.");
	if (!get_flag(json_object_get(report, "kernel"), "rdma_cm_node"))
		find(findings, "error",
		     "Run `modprobe rdma_ucm`, or give a container `--device /dev/infiniband`.",
		     "/dev/infiniband/rdma_cm is missing, so peers cannot be resolved on verbs.");
	examine_memlock(findings, report);
}

static void examine_socket_buffers(json_t *findings, const json_t *report)
{
	const uint64_t limit = get_count(json_object_get(report, "socket_buffers"), "rmem_max");

	if (limit > 0 && limit < SOCKET_BUFFER_WANTED)
		find(findings, "info",
		     "Raise it with `sysctl -w net.core.rmem_max=8388608 "
		     "net.core.wmem_max=8388608`.",
		     "Socket buffers are limited to %s, so a burst on udp may be dropped.",
		     show_bytes(limit).text);
}

static void examine_loopback(json_t *findings, const json_t *trials)
{
	for (size_t i = 0; i < json_array_size(trials); i++) {
		const json_t *trial = json_array_get(trials, i);

		if (!get_flag(trial, "passed"))
			find(findings, "error",
			     "Mend that and run doctor again; `--log debug` shows each step.",
			     "The loopback send on %s failed: %s", get_text(trial, "backend"),
			     get_text(trial, "error"));
	}
}

static void examine_probe(json_t *findings, const json_t *probe)
{
	const char *limit = get_text(probe, "limit");
	char outcome[256];

	if (get_text(probe, "error")[0]) {
		find(findings, "error", "--probe-mr needs an RDMA device that opens.",
		     "Registration could not be probed: %s", get_text(probe, "error"));
		return;
	}
	string_format(outcome, sizeof(outcome), "%s registered %s regions of %s, with max_mr at %s",
		      get_text(probe, "device"), show_count(get_count(probe, "regions")).text,
		      show_bytes(get_count(probe, "region_bytes")).text,
		      show_count(get_count(probe, "max_mr")).text);
	if (strcmp(limit, "memlock") == 0)
		find(findings, "warning", RAISE_MEMLOCK,
		     "%s. The locked-memory limit (memlock) stopped it.", outcome);
	else if (strcmp(limit, "memory") == 0)
		find(findings, "warning",
		     "Free some memory, or lower udg_config.registration_bytes.",
		     "%s. Then memory ran out.", outcome);
	else if (strcmp(limit, "none") == 0)
		find(findings, "info", "None is needed.",
		     "%s. The probe stopped before any limit did.", outcome);
	else
		find(findings, "warning",
		     "Use fewer and larger regions, and keep udg_config.registration_count below "
		     "that.",
		     "%s. Then the device refused: %s.", outcome, get_text(probe, "refusal"));
}

json_t *findings_draw(const json_t *report)
{
	json_t *findings = json_array();

	if (json_array_size(json_object_get(report, "devices")) > 0) {
		examine_devices(findings, report);
	} else {
		explain_no_device(findings, report);
		examine_socket_buffers(findings, report);
	}
	examine_loopback(findings, json_object_get(report, "loopback"));
	if (json_object_get(report, "probe_mr"))
		examine_probe(findings, json_object_get(report, "probe_mr"));
	return findings;
}
