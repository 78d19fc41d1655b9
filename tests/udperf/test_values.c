#include <string.h>

#include "tests/support/test.h"
#include "tools/udperf/cli/values.h"
#include "tools/udperf/support/units.h"
#include "tools/udperf/support/util.h"

#define REFUSED (-1)

static int64_t value_of(bool (*parse)(const char *, uint64_t *), const char *text)
{
	uint64_t value;

	return parse(text, &value) ? (int64_t)value : REFUSED;
}

TEST(sizes_are_binary_however_they_are_spelt)
{
	static const char *const forms[] = { "4096", "4k", "4K", "4KiB", "4kb", "4 KiB", "4096B" };

	for (size_t i = 0; i < COUNT_OF(forms); i++)
		CHECK_EQ(value_of(parse_size, forms[i]), 4096);
	CHECK_EQ(value_of(parse_size, "1.5M"), 3 << 19);
}

TEST(counts_are_decimal)
{
	CHECK_EQ(value_of(parse_count, "5k"), 5000);
	CHECK_EQ(value_of(parse_count, "1.5M"), 1500000);
	CHECK_EQ(value_of(parse_count, "4KiB"), REFUSED);
}

TEST(times_are_exact_and_in_seconds_without_a_unit)
{
	CHECK_EQ(value_of(parse_time, "250ms"), 250 * MILLISECOND);
	CHECK_EQ(value_of(parse_time, "0.07s"), 70 * MILLISECOND);
	CHECK_EQ(value_of(parse_time, "3"), 3 * SECOND);
	CHECK_EQ(value_of(parse_time, "2min"), 120 * SECOND);
	CHECK_EQ(time_in_spec("drop=1%,delay=20ms,dup=2%", "delay="), 20 * MILLISECOND);
}

TEST(what_is_not_a_whole_value_is_refused)
{
	static const char *const texts[] = { "",
					     "-1",
					     "+1",
					     " 1",
					     "1x",
					     "k",
					     "1.",
					     "1.5",
					     "1e3",
					     "nan",
					     "0x10",
					     "1,000",
					     "18446744073709551616",
					     "17179869184G" };

	for (size_t i = 0; i < COUNT_OF(texts); i++)
		CHECK_EQ(value_of(parse_size, texts[i]), REFUSED);
	CHECK_EQ(value_of(parse_number, "0x1f"), 31);
	CHECK_EQ(value_of(parse_number, "010"), 10);
	CHECK_EQ(value_of(parse_number, "0x"), REFUSED);
}

static void check_host(const char *text, const char *expected_host, uint64_t expected_port)
{
	char host[HOST_CAPACITY];
	uint64_t port = 0;

	CHECK(parse_host(text, host, &port));
	CHECK(strcmp(host, expected_host) == 0);
	CHECK_EQ(port, expected_port);
}

TEST(hosts_are_names_or_addresses_with_or_without_a_port)
{
	static const char *const bad[] = {
		"", ":80", "a:", "a:0", "a:65536", "[::1", "[::1]x", "[]"
	};
	char host[HOST_CAPACITY];
	uint64_t port;

	check_host("node1", "node1", 0);
	check_host("192.0.2.1:99", "192.0.2.1", 99);
	check_host("2001:db8::1", "2001:db8::1", 0);
	check_host("[::1]", "::1", 0);
	check_host("[::1]:99", "::1", 99);
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		CHECK(!parse_host(bad[i], host, &port));
}

TEST(cpu_lists_take_ranges)
{
	cpu_set_t cpus;

	CHECK(parse_cpus("0,2-4", &cpus));
	CHECK_EQ(CPU_COUNT(&cpus), 4);
	CHECK(!CPU_ISSET(1, &cpus));
	CHECK(!parse_cpus("3-1", &cpus));
	CHECK(!parse_cpus("1,", &cpus));
	CHECK(!parse_cpus("99999", &cpus));
}

TEST(quantities_are_shown_to_three_digits)
{
	CHECK_CONTAINS(show_count(1002003).text, "1,002,003");
	CHECK_CONTAINS(show_rate(999600, "msg/s").text, "1.00 Mmsg/s");
	CHECK_CONTAINS(show_time(0.2504).text, "250 ms");
	CHECK_CONTAINS(show_bytes(65536).text, "64 KiB");
	CHECK_CONTAINS(show_share(1, 1000000).text, "<0.01%");
}
