#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "tests/support/test.h"
#include "transport/device/fault/spec.h"
#include "transport/support/clock.h"
#include "transport/support/text.h"

static struct fault_spec parse(const char *text)
{
	struct fault_spec spec;
	struct udg_error error;

	if (fault_spec_parse(text, 0, &spec, &error) < 0)
		test_fail(__FILE__, __LINE__, "%s", error.message);
	return spec;
}

static void check_refused(const char *text, unsigned position, const char *problem)
{
	struct udg_error error;
	char where[32];

	CHECK_EQ(udg_fault_check(text, &error), -EINVAL);
	snprintf(where, sizeof(where), "position %u", position);
	CHECK_CONTAINS(error.message, where);
	CHECK_CONTAINS(error.message, problem);
	CHECK_CONTAINS(error.message, "KIND@START[+LENGTH][/PERIOD]");
	CHECK_CONTAINS(error.message, "stall@500ms/1s,drop=1%"); /* so nothing was cut off */
	CHECK(!strchr(error.message, '\n'));
}

TEST(every_kind_is_known_by_its_name)
{
	for (enum fault_kind kind = 0; kind < FAULT_KIND_COUNT; kind++) {
		char text[64];

		snprintf(text, sizeof(text), "%s@1s", fault_kind_name(kind));
		CHECK_EQ(parse(text).rules[0].kind, kind);
	}
}

TEST(a_rule_has_a_start_a_length_and_a_period)
{
	const struct fault_spec spec = parse("port-down@1s+300ms/2,stall@500ms/1s,wedge@0");

	CHECK_EQ(spec.rule_count, 3);
	CHECK_EQ(spec.rules[0].start_ns, NS_PER_S);
	CHECK_EQ(spec.rules[0].length_ns, 300 * NS_PER_MS);
	CHECK_EQ(spec.rules[0].period_ns, 2 * NS_PER_S);
	CHECK_EQ(spec.rules[1].length_ns, 0);
	CHECK_EQ(spec.rules[1].period_ns, NS_PER_S);
	CHECK_EQ(spec.rules[2].start_ns, 0);
	CHECK_EQ(spec.given, 0);
}

TEST(values_are_taken_as_people_type_them)
{
	CHECK_EQ(parse("stall@1.5s").rules[0].start_ns, 1500 * NS_PER_MS);
	CHECK_EQ(parse("stall@.25").rules[0].start_ns, 250 * NS_PER_MS);
	CHECK_EQ(parse("Stall @ 250 MS").rules[0].start_ns, 250 * NS_PER_MS);
	CHECK_EQ(parse("stall@1.5min").rules[0].start_ns, 90 * NS_PER_S);
	CHECK_EQ(parse("stall@24h").rules[0].start_ns, 86400 * NS_PER_S);
	CHECK_EQ(parse("delay=200us").values[FAULT_DELAY], 200 * NS_PER_US);
	CHECK_EQ(parse("drop=0.001%").values[FAULT_DROP], FAULT_CERTAIN / 100000);
	CHECK_EQ(parse("dup=100 %").values[FAULT_DUP], FAULT_CERTAIN);
	CHECK_EQ(parse("reorder=0").given, FAULT_BIT(FAULT_REORDER));
	CHECK_EQ(parse("reg-limit=4096").values[FAULT_REG_LIMIT], 4096);
	CHECK_EQ(parse("reg-limit=4k").values[FAULT_REG_LIMIT], 4096);
	CHECK_EQ(parse("reg-limit=1.5GiB").values[FAULT_REG_LIMIT], 1536 * MIB);
	CHECK_EQ(parse(" stall@1s , drop=1%,\twedge@2s\r\n").rule_count, 2);
}

TEST(a_blank_spec_names_no_fault)
{
	CHECK_EQ(parse("").rule_count, 0);
	CHECK_EQ(parse("  ").given, 0);
}

TEST(the_last_value_of_a_setting_wins)
{
	CHECK_EQ(parse("drop=5%,drop=1%").values[FAULT_DROP], FAULT_CERTAIN / 100);
}

TEST(a_bad_spec_is_refused_with_its_position_and_the_forms)
{
	check_refused("stal@1s", 1, "unknown kind");
	check_refused("drop=1%,stalled@1s", 9, "\"stalled@1s\"");
	check_refused("stall", 6, "expected '@'");
	check_refused("stall=1s", 6, "expected '@'");
	check_refused("drop@1s", 5, "expected '='");
	check_refused("stall@", 7, "the end");
	check_refused("stall@-1s", 7, "expected a time");
	check_refused("stall@1parsec", 7, "expected a time");
	check_refused("stall@0x10", 8, "expected a comma");
	check_refused("stall@1s+0", 10, "more than zero");
	check_refused("stall@1s/0", 10, "at least 1ms");
	check_refused("stall@1s+2s/1s", 13, "longer than the length");
	check_refused("stall@1s/2s+1s", 12, "expected a comma");
	check_refused("stall@1s wedge@2s", 10, "expected a comma");
	check_refused("stall@1s,", 10, "expected a fault");
	check_refused("stall@1s,,drop=1%", 10, "expected a fault");
	check_refused("drop=5", 6, "expected a percentage");
	check_refused("drop=100.1%", 6, "expected a percentage");
	check_refused("reg-limit=lots", 11, "expected a size");
	check_refused("a-very-long-name-with-a\nnewline-in-it-that-goes-on@1s", 1, "unknown kind");
	CHECK_EQ(udg_fault_check(NULL, NULL), -EINVAL);
}

TEST(each_limit_is_stated_when_it_is_passed)
{
	char spec[2 * FAULT_SPEC_LENGTH_MAX];
	struct text text = text_start(spec, sizeof(spec));

	check_refused("stall@24.001h", 7, "up to 24h");
	check_refused("stall@99999999999999999999999999s", 7, "up to 24h");
	check_refused("delay=11", 7, "up to 10s");
	check_refused("reg-limit=18446744073709551616", 11, "up to 1048576G");
	for (uint32_t i = 0; i < FAULT_RULES_MAX; i++)
		text_printf(&text, "%sstall@1", i ? "," : "");
	CHECK_EQ(parse(spec).rule_count, FAULT_RULES_MAX);
	text_printf(&text, ",wedge@1");
	check_refused(spec, 8 * FAULT_RULES_MAX + 1, "the limit is 32");
	text_printf(&text, "%*s", (int)FAULT_SPEC_LENGTH_MAX, "");
	check_refused(spec, FAULT_SPEC_LENGTH_MAX + 1, "the limit is 1024");
}

TEST(a_fault_hits_the_rail_that_it_names_or_else_all)
{
	const char *text = "stall@1s:rail=0, wedge@2s+1s/5s : RAIL = 2, drop=5%:rail=2, delay=1ms";
	struct fault_spec spec = parse(text);

	CHECK_EQ(spec.rule_count, 1);
	CHECK_EQ(spec.rules[0].kind, FAULT_STALL);
	CHECK_EQ(spec.given, FAULT_BIT(FAULT_DELAY));
	CHECK_EQ(spec.rails_needed, 3);
	CHECK_EQ(fault_spec_parse(text, 2, &spec, NULL), 0);
	CHECK_EQ(spec.rule_count, 1);
	CHECK_EQ(spec.rules[0].kind, FAULT_WEDGE);
	CHECK_EQ(spec.given, FAULT_BIT(FAULT_DELAY) | FAULT_BIT(FAULT_DROP));
	check_refused("stall@1s:0", 9, "expected :rail=N");
	check_refused("stall@1s:rail=mlx5_0", 15, "a rail's number");
	check_refused("drop=1%:rail=12", 14, "a rail's number");
}
