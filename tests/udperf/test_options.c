#include <string.h>

#include "tests/support/test.h"
#include "tests/udperf/command_line.h"
#include "tools/udperf/cli/config.h"
#include "tools/udperf/support/util.h"

TEST(no_arguments_mean_a_local_bandwidth_test)
{
	const struct options options = parsed("");

	CHECK(options.command == COMMAND_BW && options.local);
	CHECK_EQ(options.size, 1024);
	CHECK_EQ(options.duration_ns, 3 * SECOND);
	CHECK_EQ(options.port, 0);
	CHECK(!parsed("bw").local);
	CHECK_EQ(parsed("bw").port, 18515);
}

TEST(options_may_follow_the_host)
{
	const struct options options = parsed("lat [::1]:99 --size=4k -n5k");

	CHECK(strcmp(options.host, "::1") == 0);
	CHECK_EQ(options.port, 99);
	CHECK_EQ(options.size, 4096);
	CHECK_EQ(options.iterations, 5000);
	CHECK_EQ(options.duration_ns, 0);
}

TEST(perftest_flags_reach_the_library)
{
	const struct options options =
		parsed("bw -c UD -d rxe0 -i 2 -x 0 -m 2048 -t 64 -r 99 -l 16 -Q 8 -I 64 -S 3 -R -F "
		       "--tclass=106 --pkey_index=1 --report_gbits");
	const struct udg_config config = config_from_options(&options);

	CHECK(strcmp(config.device, "rxe0") == 0);
	CHECK_EQ(config.backend, UDG_BACKEND_VERBS);
	CHECK_EQ(config.device_port, 2);
	CHECK_EQ(config.flags, UDG_USE_GID_INDEX | UDG_USE_PKEY_INDEX);
	CHECK_EQ(config.gid_index, 0);
	CHECK_EQ(config.pkey_index, 1);
	CHECK_EQ(config.mtu, 2048);
	CHECK_EQ(config.tx_depth, 64);
	CHECK_EQ(config.rx_depth, 99);
	CHECK_EQ(config.post_batch, 16);
	CHECK_EQ(config.signal_interval, 8);
	CHECK_EQ(config.inline_size, 64 + 24);
	CHECK_EQ(config.service_level, 3);
	CHECK_EQ(config.traffic_class, 106);
}

TEST(switches_reach_the_library)
{
	const struct options options = parsed("bw -I 0 --coalesce --no-srq --no-offload "
					      "--no-recovery --spin 50us --stall-timeout 20ms");
	const struct udg_config config = config_from_options(&options);

	CHECK_EQ(config.flags,
		 UDG_NO_INLINE | UDG_COALESCE | UDG_NO_SRQ | UDG_NO_OFFLOAD | UDG_NO_RECOVERY);
	CHECK_EQ(config.spin_us, 50);
	CHECK_EQ(config.stall_timeout_ms, 20);
}

TEST(depths_that_are_not_given_stay_free_to_shrink)
{
	const struct options options = parsed("bw");
	const struct udg_config config = config_from_options(&options);

	CHECK_EQ(config.tx_depth, 0);
	CHECK_EQ(config.rx_depth, 0);
}

TEST(bad_usage_names_the_option_and_its_forms)
{
	static const char *const cases[][2] = {
		{ "bw -s 4x", "-s/--size takes a size such as 4096, 4k or 4KiB" },
		{ "bw -s 17M", "to 16 MiB" },
		{ "bw -D soon", "-D/--duration takes a time such as 250ms" },
		{ "bw --rate -1", "--rate takes a count" },
		{ "bw -p", "-p/--port needs a value" },
		{ "bw --backend tcp", "auto|verbs|udp" },
		{ "bw -c RC", "-c RC is not supported" },
		{ "bw --verify=yes", "--verify takes no value" },
		{ "bw --nonsense", "no option --nonsense" },
		{ "lat -b", "lat has no option -b" },
		{ "bw a b", "unexpected argument 'b'" },
		{ "bw --local a", "--local" },
		{ "bw -n 5 -D 1", "give one of them" },
		{ "bw -g --reliable", "unicast" },
		{ "bw --fault stal@1s", "--fault: " },
		{ "bandwidth", "unknown command 'bandwidth'" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++)
		CHECK_CONTAINS(refusal(cases[i][0]).message, cases[i][1]);
}
