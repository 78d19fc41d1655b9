/* Opening: settings that cannot work, and structs from another release. */
#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/node.h"

static int refusal(const struct udg_config *config, const char *cause)
{
	const struct udg_config filled = test_config(config);
	struct udg_endpoint *endpoint = NULL;
	struct udg_error error = { "" };
	const int result = udg_open(&filled, &endpoint, &error);

	CHECK(result < 0 && !endpoint);
	CHECK_CONTAINS(error.message, cause);
	CHECK(!strchr(error.message, '\n'));
	CHECK_EQ(udg_open(&filled, &endpoint, NULL), result);
	return result;
}

NODE_TEST(an_impossible_setting_is_named_in_one_line)
{
	static const struct {
		struct udg_config config;
		const char *cause;
	} cases[] = {
		{ { .tx_depth = 3 }, "tx_depth" },
		{ { .tx_depth = 65537 }, "tx_depth" },
		{ { .rx_depth = 1 }, "rx_depth" },
		{ { .mtu = 255 }, "mtu" },
		{ { .mtu = 4097 }, "mtu" },
		{ { .max_message_size = UDG_MESSAGE_MAX + 1 }, "max_message_size" },
		{ { .service_level = 16 }, "service_level" },
		{ { .flags = 1u << 30 }, "flag" },
		{ { .backend = (enum udg_backend)9 }, "backend" },
		{ { .bind = "127.0.0.1:70000" }, "70000" },
		{ { .bind = "[::1" }, "[::1" },
		{ { .log = "watchdog=loud" }, "loud" },
		{ { .fault = "drop=1%,stal@1s" }, "position 9" },
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++)
		CHECK_EQ(refusal(&cases[i].config, cases[i].cause), -EINVAL);
}

NODE_TEST(a_port_in_use_is_named_and_is_free_again_after_close)
{
	struct node *a = node_open(NULL);
	const struct udg_config same = { .bind = a->info.address };

	CHECK_EQ(refusal(&same, "in use"), -EADDRINUSE);
	refusal(&same, strrchr(a->info.address, ':') + 1);
	node_close(a);
	CHECK_EQ(node_open(&same)->info.port, a->info.port);
}

NODE_TEST(a_missing_device_is_an_error_and_never_a_fallback)
{
	struct udg_config config = test_config(&(struct udg_config){ .device = "absent0" });
	struct udg_endpoint *endpoint;
	struct udg_error error;

	refusal(&(struct udg_config){ .backend = UDG_BACKEND_VERBS, .device = "absent0" },
		"absent0");
	config.backend = UDG_BACKEND_AUTO;
	CHECK(udg_open(&config, &endpoint, &error) < 0);
	CHECK_CONTAINS(error.message, "absent0");
}

NODE_TEST_IF(test_has_cm, auto_picks_the_device_that_serves_the_address)
{
	struct udg_config config = test_config(&(struct udg_config){ .log = "off" });
	struct udg_info info = { .size = sizeof(info) };
	struct udg_endpoint *endpoint;

	config.backend = UDG_BACKEND_AUTO;
	config.device = NULL;
	CHECK_EQ(udg_open(&config, &endpoint, NULL), 0);
	CHECK_EQ(udg_info_get(endpoint, &info), 0);
	udg_close(endpoint);
	CHECK_EQ(info.backend, test_backend());
	CHECK_EQ(info.tx_depth, 128);
	CHECK_EQ(info.stall_timeout_ms, 250);
	CHECK_EQ(info.max_message_size, 1024 * 1024);
	CHECK_EQ(info.faults_enabled, 0);
	CHECK_LE(info.locked_bytes, 4 * 1024 * 1024);
}

NODE_TEST(a_name_that_cannot_be_a_peer_is_refused_with_the_reason)
{
	static const char *const names[] = {
		"",	     "127.0.0.1",    ":7000",	      "127.0.0.1:0", "127.0.0.1:x",
		"[::1:7000", "0.0.0.0:7000", "239.1.1.1:7000"
	};
	struct node *a = node_open(NULL);
	udg_peer_id peer;

	for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++) {
		CHECK_EQ(udg_peer_add(a->endpoint, names[i], &peer), -EINVAL);
		CHECK_CONTAINS(udg_last_error(a->endpoint), names[i]);
	}
	CHECK_EQ(udg_peer_add(a->endpoint, NULL, &peer), -EINVAL);
	CHECK_EQ(udg_peer_list(a->endpoint, NULL, 0), 0);
}

NODE_TEST(a_config_from_an_older_or_newer_release_works)
{
	struct {
		struct udg_config known;
		uint64_t later;
	} newer = { test_config(&(struct udg_config){ .log = "off" }), 0 };
	struct udg_config older = newer.known;
	struct udg_endpoint *endpoint;
	struct udg_error error;

	older.size = offsetof(struct udg_config, tx_depth);
	older.tx_depth = 1; /* past its end, so never read */
	CHECK_EQ(udg_open(&older, &endpoint, NULL), 0);
	udg_close(endpoint);
	newer.known.size = sizeof(newer);
	CHECK_EQ(udg_open(&newer.known, &endpoint, NULL), 0);
	udg_close(endpoint);
	newer.later = 1;
	CHECK_EQ(udg_open(&newer.known, &endpoint, &error), -E2BIG);
	older.size = 0;
	CHECK_EQ(udg_open(&older, &endpoint, &error), -EINVAL);
	CHECK_CONTAINS(error.message, "size");
}

NODE_TEST(results_fill_exactly_the_struct_that_the_caller_has)
{
	struct node *a = node_open(NULL);
	struct {
		struct udg_stats known;
		uint64_t later;
	} stats;

	node_send(a, node_add(a, a), 2, 64, 0);
	node_settle(a);
	memset(&stats, 0xff, sizeof(stats));
	stats.known.size = offsetof(struct udg_stats, tx_ok);
	CHECK_EQ(udg_stats_get(a->endpoint, &stats.known), 0);
	CHECK_EQ(stats.known.tx_messages, 2);
	CHECK(stats.known.tx_ok == UINT64_MAX);
	stats.known.size = sizeof(stats);
	CHECK_EQ(udg_stats_get(a->endpoint, &stats.known), 0);
	CHECK_EQ(stats.known.size, sizeof(stats));
	CHECK_EQ(stats.later, 0);
	CHECK_EQ(udg_info_get(a->endpoint, &(struct udg_info){ 0 }), -EINVAL);
	CHECK_EQ(a->last_sent.size, sizeof(struct udg_sent));
	CHECK_EQ(a->events[0].size, sizeof(struct udg_event));
}

NODE_TEST(the_environment_injects_faults_and_the_log_says_so)
{
	struct node *a;
	struct node *b;

	setenv("UDGRAM_FAULT", "qp-error@0", 1);
	a = node_open(NULL);
	b = node_open(&(struct udg_config){ .fault = "" });
	setenv("UDGRAM_FAULT", "qp-error@soon", 1);
	refusal(NULL, "UDGRAM_FAULT");
	unsetenv("UDGRAM_FAULT");
	CHECK_CONTAINS(a->log, "qp-error@0");
	CHECK_EQ(a->info.faults_enabled, 1);
	node_send_until_heard(a, node_connect(a, b), b);
	CHECK_EQ(node_event(a, UDG_EVENT_FAULT)->cause, UDG_CAUSE_QP_ERROR);
	CHECK_EQ(b->event_counts[UDG_EVENT_FAULT], 0);
}

NODE_TEST(injecting_needs_the_fault_device_and_a_good_spec)
{
	struct node *plain = node_open(NULL);
	struct node *ready = node_open(&(struct udg_config){ .fault = "" });

	CHECK(udg_fault_inject(plain->endpoint, "stall@0") < 0);
	CHECK_CONTAINS(udg_last_error(plain->endpoint), "fault");
	CHECK_EQ(udg_fault_inject(ready->endpoint, "drop=100%,stall"), -EINVAL);
	CHECK_CONTAINS(udg_last_error(ready->endpoint), "position 16");
	node_send_until_heard(ready, node_connect(ready, plain), plain);
}

NODE_TEST(a_closed_endpoint_leaves_no_descriptor_behind)
{
	struct node *b = node_open(NULL);
	struct node *a;
	uint32_t before;

	node_connect(b, b);
	before = test_open_descriptors();
	a = node_open(&(struct udg_config){ .fault = "cq-error@0" });
	if (test_has_cm())
		node_join(a, test_group().text, 0);
	node_send_until_heard(a, node_connect(a, b), b);
	node_close(a);
	RUN_UNTIL(test_open_descriptors() <= before);
}
