#include <stdlib.h>

#include "tests/support/test.h"
#include "tests/udperf/command_line.h"
#include "tools/udperf/control/message.h"
#include "tools/udperf/control/plan.h"
#include "tools/udperf/support/json.h"
#include "tools/udperf/support/util.h"

TEST(a_message_is_taken_only_when_it_is_whole)
{
	json_t *body = json_pack("{si}", "answer", 42);
	struct control_message message;
	struct udg_error error;
	size_t length;
	uint8_t *bytes = control_encode(CONTROL_RESULT, body, &length);

	for (size_t part = 0; part < length; part++)
		CHECK_EQ(control_parse(bytes, part, &message, &error), 0);
	CHECK_EQ(control_parse(bytes, length, &message, &error), length);
	CHECK_EQ(message.type, CONTROL_RESULT);
	CHECK(json_equal(message.body, body));
	json_decref(message.body);
	json_decref(body);
	free(bytes);
}

#define CHECK_BAD(bytes, reason) check_bad(bytes, sizeof(bytes) - 1, reason)

static void check_bad(const char *bytes, size_t length, const char *reason)
{
	struct control_message message;
	struct udg_error error;

	CHECK_EQ(control_parse((const uint8_t *)bytes, length, &message, &error), -1);
	CHECK_CONTAINS(error.message, reason);
}

TEST(a_bad_message_is_refused_as_soon_as_it_shows)
{
	CHECK_BAD("G", "not udperf");
	CHECK_BAD("UDPF\2", "version 2");
	CHECK_BAD("UDPF\1\77", "unknown type");
	CHECK_BAD("UDPF\1\2\0\0\177", "more than");
	CHECK_BAD("UDPF\1\2\0\0\0\0\0\2[]", "not a JSON object");
	CHECK_BAD("UDPF\1\2\0\0\0\0\0\2{\"", "not a JSON object");
}

TEST(the_client_decides_the_test_and_the_server_keeps_its_own_tuning)
{
	const struct options client =
		parsed("lat host -s 64 -n 9 --reliable -r 100 -t 32 -I 0 -x 3 --fault drop=1%");
	json_t *plan = plan_encode(&client);
	struct options server = parsed("bw -s 8k -D 7 --verify -r 2000 -x 1");
	struct udg_error error;

	CHECK(plan_decode(plan, &server, &error));
	json_decref(plan);
	CHECK(server.command == COMMAND_LAT && server.reliable && !server.verify && !server.fault);
	CHECK_EQ(server.size, 64);
	CHECK_EQ(server.iterations, 9);
	CHECK_EQ(server.duration_ns, 0);
	CHECK_EQ(server.tx_depth, 32);
	CHECK_EQ(server.inline_size, 0);
	CHECK_EQ(server.rx_depth, 2000);
	CHECK_EQ(server.gid_index, 1);
}

TEST(a_server_bounds_what_a_client_may_ask_for)
{
	static const char *const cases[][2] = {
		{ "{\"iters\": 1, \"size\": 16777217}", "--size is out of range" },
		{ "{\"iters\": 1, \"threads\": 65}", "--threads is out of range" },
		{ "{\"iters\": -1}", "--iters is out of range" },
		{ "{\"iters\": \"1\"}", "--iters is out of range" },
		{ "{\"iters\": 1, \"size\": 16777216, \"threads\": 64}", "more than 2 GiB" },
		{ "{\"duration\": 3601000000000}", "--max-duration" },
		{ "{\"iters\": 1, \"metrics-file\": \"x\"}", "may not set" },
		{ "{\"iters\": 1, \"port\": 22}", "may not set" },
		{ "{\"iters\": 1, \"threads\": 2, \"rate\": 1}", "--rate" },
		{ "{}", "neither a duration nor a count" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		json_t *plan = json_pack("{ss so}", "test", "bw", "options",
					 json_loads(cases[i][0], 0, NULL));
		struct options server = parsed("bw");
		struct udg_error error;

		CHECK(!plan_decode(plan, &server, &error));
		CHECK_CONTAINS(error.message, cases[i][1]);
		json_decref(plan);
	}
}
