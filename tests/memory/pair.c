#include "tests/memory/pair.h"

#include "tests/support/node.h"

#define HARDSHIP_MS 5u

struct pair pair;

static void on_receive(struct udg_endpoint *endpoint, const struct udg_incoming *message,
		       void *user)
{
	(void)endpoint;
	(void)message;
	(void)user;
	pair.received++;
}

/* Zero-copy sends need one. */
static void on_sent(struct udg_endpoint *endpoint, const struct udg_sent *sent, void *user)
{
	(void)endpoint;
	(void)sent;
	(void)user;
}

/* With one, every event is an allocation. */
static void on_event(struct udg_endpoint *endpoint, const struct udg_event *event, void *user)
{
	(void)endpoint;
	(void)event;
	(void)user;
}

static void open_end(struct udg_endpoint **endpoint)
{
	const struct udg_config config = test_config(&(struct udg_config){
		.on_receive = on_receive,
		.on_sent = on_sent,
		.on_event = on_event,
		.log = "off",
		.fault = "",
		.tx_depth = 16,
		.rx_depth = 16,
		.max_held = 1,
		.max_backoff_ms = 1,
		.peer_timeout_ms = 200,
		.linger_ms = TEST_PATIENCE_MS,
	});
	struct udg_error error = { "" };

	if (udg_open(&config, endpoint, &error) < 0 && !(scarcity_has_struck() && error.message[0]))
		test_fail(__FILE__, __LINE__, "udg_open: %s", error.message);
}

void pair_open_sender(void)
{
	pair.receiver = NULL;
	open_end(&pair.sender);
}

void pair_open(void)
{
	open_end(&pair.sender);
	open_end(&pair.receiver);
}

void pair_open_and_connect(void)
{
	pair_open();
	pair_check_traffic_flows();
}

void pair_close(void)
{
	udg_close(pair.sender);
	udg_close(pair.receiver);
	pair.sender = NULL;
	pair.receiver = NULL;
}

int pair_name_receiver(void)
{
	struct udg_info info = { .size = sizeof(info) };

	CHECK_EQ(udg_info_get(pair.receiver, &info), 0);
	return udg_peer_add(pair.sender, info.address, &pair.peer);
}

struct udg_stats pair_sender_stats(void)
{
	struct udg_stats stats = { .size = sizeof(stats) };

	CHECK_EQ(udg_stats_get(pair.sender, &stats), 0);
	return stats;
}

void pair_turn(void)
{
	const int work = udg_process(pair.receiver, 0);

	CHECK(work >= 0 && udg_process(pair.sender, work ? 0 : 1) >= 0);
}

void pair_send_and_turn(size_t length, uint32_t flags)
{
	(void)udg_send(pair.sender, pair.peer, pair.payload, length, flags);
	pair_turn();
}

void pair_check_traffic_flows(void)
{
	const uint64_t before = pair.received;

	CHECK_EQ(pair_name_receiver(), 0);
	REPEAT_UNTIL(pair.received > before, pair_send_and_turn(64, 0));
}

static bool has_suffered_enough(uint64_t *last_easy_ms)
{
	if (!scarcity_has_struck())
		*last_easy_ms = test_now_ms();
	return test_now_ms() - *last_easy_ms >= HARDSHIP_MS && scarcity_has_struck();
}

void pair_struggle(uint64_t (*counter)(void), uint64_t goal, size_t length, uint32_t flags)
{
	uint64_t last_easy_ms = test_now_ms();

	REPEAT_UNTIL(counter() >= goal || has_suffered_enough(&last_easy_ms),
		     pair_send_and_turn(length, flags));
}

static uint64_t recoveries(void)
{
	return pair_sender_stats().recoveries;
}

void pair_suffer(const char *fault)
{
	const uint64_t before = recoveries();

	if (udg_fault_inject(pair.sender, fault) == 0)
		pair_struggle(recoveries, before + 1, 64, 0);
}
