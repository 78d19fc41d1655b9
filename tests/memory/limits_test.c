/* Limits on registration, and on the log, as the public API shows them. */
#include <errno.h>

#include "tests/support/node.h"
#include "transport/support/util.h"

NODE_TEST(a_default_endpoint_locks_at_most_4_mib)
{
	const struct node *node = node_open(NULL);

	CHECK_LE(node->info.locked_bytes, 4 * MIB);
	CHECK_EQ(node->info.tx_depth, 128);
}

TEST(a_fixed_depth_that_does_not_fit_fails_the_open_with_the_remedy)
{
	const struct udg_config config =
		test_config(&(struct udg_config){ .fault = "reg-limit=1M", .tx_depth = 1024 });
	struct udg_endpoint *endpoint;
	struct udg_error error;

	CHECK_EQ(udg_open(&config, &endpoint, &error), -ENOMEM);
	CHECK_CONTAINS(error.message, "Or lower tx_depth");
}

static int count_and_stop_at_ten(const struct udg_registration_probe *probe, void *user)
{
	*(uint32_t *)user = probe->regions;
	return probe->regions == 10;
}

TEST(the_probe_finds_a_limit_that_the_device_does_not_advertise)
{
	const struct udg_config config =
		test_config(&(struct udg_config){ .fault = "reg-limit=200k" });
	uint32_t seen = 0;
	struct udg_registration_probe probe = { .size = sizeof(probe),
						.region_bytes = 64 * KIB,
						.on_progress = count_and_stop_at_ten,
						.user = &seen };

	CHECK_EQ(udg_registration_probe(&config, &probe, NULL), 0);
	CHECK(probe.regions == 3 && seen == 3 && probe.max_mr > 3 && probe.device[0]);
	CHECK(probe.limit == UDG_LIMIT_DEVICE && probe.error == -ENOMEM);
	probe.region_bytes = 4 * KIB;
	CHECK_EQ(udg_registration_probe(&config, &probe, NULL), 0);
	CHECK(probe.regions == 10 && probe.limit == UDG_LIMIT_NONE && probe.error == 0);
}

TEST(the_probe_stops_at_its_caps)
{
	const struct udg_config config = test_config(NULL);
	struct udg_registration_probe probe = { .size = sizeof(probe), .max_bytes = 3 * MIB + 1 };
	struct udg_error error;

	CHECK_EQ(udg_registration_probe(&config, &probe, &error), 0);
	CHECK(probe.regions == 3 && probe.limit == UDG_LIMIT_NONE);
	probe.max_regions = 2;
	CHECK_EQ(udg_registration_probe(&config, &probe, &error), 0);
	CHECK_EQ(probe.regions, 2);
	probe.region_bytes = 4 * MIB;
	CHECK_EQ(udg_registration_probe(&config, &probe, &error), -EINVAL);
	CHECK_CONTAINS(error.message, "use smaller regions");
}

static uint32_t log_lines;

static void count_line(enum udg_log_level level, const char *component, const char *line,
		       void *user)
{
	(void)level;
	(void)component;
	(void)line;
	(void)user;
	log_lines++;
}

NODE_TEST(the_most_verbose_log_stays_under_200_lines_a_second_through_endless_faults)
{
	const uint64_t start_ms = test_now_ms();
	struct node *a = node_open(&(struct udg_config){ .log = "debug",
							 .on_log = count_line,
							 .fault = "qp-error@0/10ms",
							 .max_backoff_ms = 1 });
	struct node *b = node_open(&(struct udg_config){ .log = "debug", .on_log = count_line });
	const udg_peer_id peer = node_connect(a, b);

	REPEAT_UNTIL(node_stats(a).recoveries >= 100, node_send_until_heard(a, peer, b));
	CHECK_LE(log_lines, 100 * ((test_now_ms() - start_ms) / 1000 + 1));
	CHECK_GE(log_lines + node_stats(a).log_lines_dropped, 200);
}
