#include <stdio.h>
#include <string.h>

#include "tests/support/test.h"
#include "tools/udperf/doctor/findings.h"

#define PORT(link, rest) "{'name':'mlx5_0','port':1,'link_layer':'" link "'," rest "}"
#define GOOD_PORT PORT("infiniband", "'active':true,'address':'192.0.2.1','mtu':4096")

/* The findings, as JSON text, for a healthy machine with `changes` made to it. */
static const char *findings_with(const char *changes)
{
	static char text[4096];

	snprintf(text, sizeof(text),
		 "{'devices':[" GOOD_PORT "],'memlock_bytes':-1,'memlock_hard_bytes':-1,"
		 "'kernel':{'adapters':1,'verbs_nodes':1,'rdma_cm_node':true}%s%s}",
		 changes[0] ? "," : "", changes);
	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';

	json_t *report = json_loads(text, 0, NULL);
	CHECK(report != NULL);

	json_t *findings = findings_draw(report);
	text[json_dumpb(findings, text, sizeof(text) - 1, JSON_COMPACT)] = '\0';
	json_decref(findings);
	json_decref(report);
	return text;
}

TEST(healthy_machine_has_no_findings)
{
	CHECK_EQ(strcmp(findings_with(""), "[]"), 0);
	CHECK_EQ(strcmp(findings_with("'memlock_bytes':65536,'memlock_exempt':true"), "[]"), 0);
}

TEST(machine_without_an_adapter_is_not_in_error)
{
	const char *findings =
		findings_with("'devices':[],'kernel':{},'socket_buffers':{'rmem_max':212992}");

	CHECK_CONTAINS(findings, "rdma link add");
	CHECK_CONTAINS(findings, "208 KiB");
	CHECK(!strstr(findings, "error"));
}

TEST(what_udg_open_can_do_without_is_only_a_note)
{
	static const char *const cases[] = {
		"'kernel':{}",
		"'devices':[" PORT("ethernet", "'active':true,'gid_index':0,'mtu':4096") "]",
		"'devices':[" PORT("ethernet", "'active':true,'gid_index':-1,'lacks_ud':true") "]",
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		const char *findings = findings_with(cases[i]);

		CHECK_CONTAINS(findings, "info");
		CHECK(!strstr(findings, "error") && !strstr(findings, "warning"));
	}
}

TEST(each_trouble_gets_its_own_remedy)
{
	static const char *const cases[][3] = {
		{ "'devices':[],'kernel':{'adapters':1}", "error", "modprobe ib_uverbs" },
		{ "'devices':[]", "error", "ibverbs-providers" },
		{ "'kernel':{}", "no multicast", "modprobe rdma_ucm" },
		{ "'devices':[" PORT("ethernet",
				     "'active':true,'gid_index':-1,'why_unusable':'no GID'") "]",
		  "cannot be used: no GID", "No RDMA port" },
		{ "'remote':{'paths':[{'backend':'udp','reason':'no echo'}]}", "no echo",
		  "firewall" },
		{ "'devices':[{'name':'mlx5_0','error':'Permission denied'}]",
		  "mlx5_0 will not open: Permission denied", "permissions" },
		{ "'devices':[" PORT("infiniband", "'active':false") "]", "No RDMA port",
		  "subnet manager" },
		{ "'devices':[" PORT("ethernet", "'active':false") "]", "is down", "ip link" },
		{ "'devices':[" PORT("infiniband", "'active':true") "]", "no IP address",
		  "ib_ipoib" },
		{ "'devices':[" PORT("ethernet",
				     "'active':true,'address':'::2','mtu':1024,"
				     "'gid_index':2,'gids':[{'index':2,'roce_version':1}]") "]",
		  "RoCEv1", "MTU of 4200" },
		{ "'memlock_bytes':65536,'memlock_hard_bytes':65536", "64 KiB", "limits.conf" },
		{ "'memlock_bytes':65536", "warning", "ulimit -l hard" },
		{ "'loopback':[{'backend':'verbs','error':'it stalled'}]",
		  "verbs failed: it stalled", "--log debug" },
		{ "'probe_mr':{'limit':'device','regions':2482,'region_bytes':4096,'max_mr':"
		  "131056}",
		  "2,482 regions of 4 KiB, with max_mr at 131,056", "fewer and larger" },
		{ "'probe_mr':{'limit':'memory'}", "memory ran out", "Free some" },
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		CHECK_CONTAINS(findings_with(cases[i][0]), cases[i][1]);
		CHECK_CONTAINS(findings_with(cases[i][0]), cases[i][2]);
	}
}

TEST(spare_port_that_is_down_is_only_a_warning)
{
	const char *findings =
		findings_with("'devices':[" GOOD_PORT "," PORT("infiniband", "'active':false") "]");

	CHECK_CONTAINS(findings, "warning");
	CHECK(!strstr(findings, "error"));
}
