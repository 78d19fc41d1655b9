#include "tests/support/test.h"
#include "tools/udperf/drill/verdict.h"
#include "tools/udperf/support/json.h"
#include "tools/udperf/support/util.h"

/* A stall that was handled well, with the keys of `changes` replaced. Quotes are written as '. */
static struct udg_error verdict_on(const char *fault, const char *changes)
{
	static const char good[] =
		"{'stall_timeout_ms': 250, 'sent': 100, 'tx_ok': 90, 'tx_unknown': 10, 'received': "
		"90,"
		" 'lost': 10, 'tx_depth': 128, 'max_tx_outstanding': 128, 'stalls': 1,"
		" 'client': {'sent_at_recovery': 50}, 'server': {'next_sequence': 100}, 'events': "
		"[{'side': 'client', 'cause': 'stall', 'step': 'reset', 'detect_ms': 260,"
		" 'recover_ms': 1}], %s 'version': 1}";
	struct udg_error verdict;
	struct drill drill;
	char text[1024];

	string_format(text, sizeof(text), good, changes);
	for (char *at = text; *at; at++) {
		if (*at == '\'')
			*at = '"';
	}

	json_t *report = json_loads(text, 0, NULL);

	CHECK(report && drill_parse(&drill, fault, &verdict));
	drill_judge(&drill, report);

	const char *reason = json_string_value(json_object_get(report, "reason"));

	CHECK_EQ(get_flag(report, "passed"), reason == NULL);
	string_format(verdict.message, sizeof(verdict.message), "%s", reason ? reason : "passed");
	json_decref(report);
	return verdict;
}

#define STALL(keys) "'events': [{'side': 'client', 'cause': 'stall', 'step': 'reset', " keys "}],"

TEST(each_broken_promise_fails_a_drill)
{
	static const char *const cases[][3] = {
		{ "stall", "", "passed" },
		{ "stall", "'max_tx_outstanding': 129,", "over its bound" },
		{ "stall", "'tx_ok': 89,", "do not add up" },
		{ "stall", "'tx_ok': 70, 'tx_failed': 20,", "a failed send arrived" },
		{ "stall", "'corrupt': 1,", "corrupt" },
		{ "stall", "'duplicates': 1,", "duplicated" },
		{ "stall", "'reliable': true,", "lost though reliable" },
		{ "stall", "'events': [],", "not noticed" },
		{ "stall", STALL("'detect_ms': 100, 'recover_ms': 1"), "too soon" },
		{ "stall", STALL("'detect_ms': 9000, 'recover_ms': 1"), "late" },
		{ "stall", STALL("'detect_ms': 260, 'recover_ms': null"), "not recovered" },
		{ "stall", "'server': {'next_sequence': 50},", "did not resume" },
		{ "stall", "'error': 'it went',", "it went" },
		{ "wedge", "", "wrong step" },
		{ "drop", "", "false alarm" },
		{ "dup", "'events': [],", "no trace" },
		{ "dup", "'events': [], 'duplicates': 3,", "passed" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++)
		CHECK_CONTAINS(verdict_on(cases[i][0], cases[i][1]).message, cases[i][2]);
}
