/*
 * Busy-polled traffic between two endpoints, for a profile of the steady state alone: plain
 * datagrams, then reliable ones, then large reliable messages.
 *
 *   steady BACKEND ADDRESS
 */
#include <errno.h>
#include <stdio.h>

#include "tests/bench/support.h"

enum {
	BURST = 32,
	SMALL_SENDS = 4096,
	LARGE_SENDS = 32,
	SMALL_BYTES = 64,
	LARGE_BYTES = 65536,
	TIMEOUT_MS = 120000
};

struct link {
	struct udg_endpoint *sender;
	struct udg_endpoint *receiver;
	udg_peer_id peer;
	uint64_t sent;
	uint64_t received;
	double deadline;
};

static void on_receive(struct udg_endpoint *endpoint, const struct udg_incoming *message,
		       void *user)
{
	(void)endpoint;
	(void)message;
	((struct link *)user)->received++;
}

static void poll_both(struct link *link)
{
	bench_check(link->sender, udg_poll(link->sender));
	bench_check(link->receiver, udg_poll(link->receiver));
	if (bench_seconds() > link->deadline)
		bench_fail("steady", "a message did not arrive");
}

static void transfer(struct link *link, int count, size_t length, uint32_t flags)
{
	static const char payload[LARGE_BYTES];

	for (int i = 1; i <= count; i++) {
		int result;

		while ((result = udg_send(link->sender, link->peer, payload, length,
					  flags | UDG_SEND_MORE)) == -EAGAIN)
			poll_both(link);
		bench_check(link->sender, result);
		link->sent++;
		while (i % BURST == 0 && link->received < link->sent)
			poll_both(link);
	}
}

static void transfer_each_kind(struct link *link)
{
	link->sent = link->received = 0;
	transfer(link, SMALL_SENDS, SMALL_BYTES, 0);
	transfer(link, SMALL_SENDS, SMALL_BYTES, UDG_SEND_RELIABLE);
	transfer(link, LARGE_SENDS, LARGE_BYTES, UDG_SEND_RELIABLE);
}

/* callgrind counts this function alone, by its name. */
__attribute__((noinline)) static void steady_state(struct link *link)
{
	transfer_each_kind(link);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		bench_fail("usage", "BACKEND ADDRESS");
	struct link link = { .deadline = bench_seconds() + TIMEOUT_MS / 1000.0 };
	const struct udg_config config = { .on_receive = on_receive,
					   .user = &link,
					   .peer_timeout_ms = TIMEOUT_MS,
					   .resolve_timeout_ms = TIMEOUT_MS };

	link.sender = bench_open(config, argv[1], argv[2]);
	link.receiver = bench_open(config, argv[1], argv[2]);
	link.peer = bench_peer_add(link.sender, link.receiver);
	transfer_each_kind(&link);
	steady_state(&link);
	printf("{\"sends\": %llu}\n", (unsigned long long)link.sent);
	udg_close(link.sender);
	udg_close(link.receiver);
	return 0;
}
