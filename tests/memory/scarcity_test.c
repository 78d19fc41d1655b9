/* Refuses each request of an operation in turn: alone, and then with all that follow it. */
#include "tests/base/census.h"
#include "tests/memory/pair.h"

#define LENT_RELIABLY (UDG_SEND_RELIABLE | UDG_SEND_ZERO_COPY)

static const char *fault;

static uint64_t received(void)
{
	return pair.received;
}

static void use_every_feature(void)
{
	udg_peer_id group;

	(void)udg_fd(pair.sender);
	CHECK(udg_poll(pair.sender) >= 0);
	(void)udg_memory_add(pair.sender, pair.payload, sizeof(pair.payload));
	(void)udg_group_join(pair.sender, test_group().text, 0, &group);
	if (pair_name_receiver() < 0)
		return;
	(void)udg_send(pair.sender, pair.peer, pair.payload, 10000, 0);
	pair_struggle(received, pair.received + 3, 10000, LENT_RELIABLY);
}

static void suffer_the_fault(void)
{
	pair_suffer(fault);
}

static void open_and_get_busy(void)
{
	pair_open_and_connect();
	use_every_feature();
}

/* Returns whether the operation got as far as the refusal. */
static bool endure(void (*prepare)(void), void (*operation)(void), uint32_t granted,
		   uint32_t refused)
{
	const struct holdings before = scarcity_holdings();
	struct holdings after;
	bool struck;

	if (prepare)
		prepare();
	scarcity_begin(granted, refused);
	operation();
	struck = scarcity_end();
	if (pair.sender && pair.receiver)
		pair_check_traffic_flows();
	pair_close();
	after = scarcity_holdings();
	CHECK_EQ(after.blocks, before.blocks);
	CHECK_EQ(after.mapped_pages, before.mapped_pages);
	CHECK_EQ(after.descriptors, before.descriptors);
	return struck;
}

/* Returns how many requests the operation makes. */
static uint32_t refuse_each_in_turn(void (*prepare)(void), void (*operation)(void))
{
	uint32_t granted = 0;

	/* librdmacm keeps some of what it first opens. */
	(void)scarcity_end();
	pair_open_and_connect();
	pair_close();
	/* The second way tries the core's retries, so a slow emulated machine is spared it. */
	for (; endure(prepare, operation, granted, 1); granted++)
		if (!test_on_verbs())
			(void)endure(prepare, operation, granted, UINT32_MAX);
	return granted;
}

TEST(an_open_that_is_refused_anything_says_so_and_leaks_nothing)
{
	CHECK_GE(refuse_each_in_turn(NULL, pair_open_sender), 10);
}

TEST(traffic_that_is_refused_anything_resumes_and_leaks_nothing)
{
	CHECK_GE(refuse_each_in_turn(pair_open, use_every_feature), 10);
}

TEST(a_recovery_that_is_refused_anything_ends_later_and_leaks_nothing)
{
	static const char *const faults[] = { "send-error@0", "qp-error@0", "gid-change@0",
					      "cq-error@0", "device-fatal@0" };
	uint32_t requests = 0;

	for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
		fault = faults[i];
		requests += refuse_each_in_turn(pair_open_and_connect, suffer_the_fault);
	}
	CHECK_GE(requests, 10);
}

TEST(a_close_that_is_refused_anything_leaks_nothing)
{
	(void)refuse_each_in_turn(open_and_get_busy, pair_close);
	CHECK(census_threads_reach(0));
}

static void send_every_kind(void)
{
	(void)udg_send(pair.sender, pair.peer, pair.payload, 64, 0);
	(void)udg_send(pair.sender, pair.peer, pair.payload, 10000, 0);
	pair_send_and_turn(10000, LENT_RELIABLY);
}

/* Events are allocated, so a peer that the machine's load makes silent spoils one attempt. */
static bool a_stretch_of_traffic_asks_for_nothing(void)
{
	const uint64_t goal = pair.received + 300;

	scarcity_begin(0, 1);
	REPEAT_UNTIL(pair.received > goal, send_every_kind());
	return !scarcity_end();
}

TEST(steady_traffic_asks_the_system_for_nothing)
{
	open_and_get_busy();
	REPEAT_UNTIL(pair_sender_stats().registrations == 2, send_every_kind());
	REPEAT_UNTIL(a_stretch_of_traffic_asks_for_nothing(), pair_turn());
	pair_close();
}
