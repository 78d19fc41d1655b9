/*
 * One endpoint that sends and counts numbered messages, on the public API. traffic.h lists its
 * commands. Each event is printed as a line of JSON too.
 *
 *   failover_node [NAME=VALUE...]
 *
 *   bind, peer, group   addresses; messages go to the peer or the group
 *   size, rate          bytes in a message (64), and messages a second (1000)
 *   reliable, zero_copy 1 or 0
 *   busy_ms             every 256th message holds up its callback for as much as this
 *
 * Any other name is one of the library's settings.
 */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <udgram.h>

#include "tests/failover/traffic.h"

#define BUSY_EVERY 256u
#define BUFFER_BYTES ((size_t)1 << 20)
#define BUFFERS_MIN 4u

struct node {
	struct traffic traffic;
	struct udg_endpoint *endpoint;
	const char *peer_name;
	const char *group_name;
	udg_peer_id peer;
	uint32_t send_flags;
	uint64_t busy_ms;
	uint64_t *buffers;
	bool *is_lent; /* for each buffer: its message has no outcome yet */
	size_t buffer_count;
};

static int check(const struct node *node, int result)
{
	if (result < 0)
		traffic_fail("failover_node", udg_last_error(node->endpoint));
	return result;
}

static void print_text(const char *key, const char *text)
{
	printf(", \"%s\": \"", key);
	for (; *text; text++)
		putchar(*text == '"' || *text == '\\' ? '\'' : *text);
	putchar('"');
}

static void on_receive(struct udg_endpoint *endpoint, const struct udg_incoming *message,
		       void *user)
{
	struct node *node = user;
	const uint64_t count = node->traffic.received;

	(void)endpoint;
	if (!node->peer)
		node->peer = message->peer;
	traffic_count(&node->traffic, message->data, message->length);
	/* A prime stride visits every length of pause. */
	if (node->busy_ms && count % BUSY_EVERY == 0)
		(void)poll(NULL, 0, (int)(count / BUSY_EVERY * 7919 % node->busy_ms) + 1);
}

static void on_sent(struct udg_endpoint *endpoint, const struct udg_sent *sent, void *user)
{
	(void)endpoint;
	(void)user;
	*(bool *)sent->cookie = false;
}

static void on_event(struct udg_endpoint *endpoint, const struct udg_event *event, void *user)
{
	(void)endpoint;
	(void)user;
	printf("{\"event\": \"%s\", \"cause\": \"%s\", \"rail\": %u, \"time_ms\": %" PRIu64,
	       udg_event_name(event->type), udg_cause_name(event->cause), event->rail,
	       event->time_ns / 1000000);
	print_text("message", event->message);
	puts("}");
}

static bool send_one(void *transport, uint64_t number)
{
	struct node *node = transport;
	const size_t index = number % node->buffer_count;
	uint64_t *words = &node->buffers[index * node->traffic.size / sizeof(*words)];
	const struct udg_outgoing message = { .peer = node->peer,
					      .data = words,
					      .length = node->traffic.size,
					      .flags = node->send_flags,
					      .cookie = &node->is_lent[index] };
	int result;

	if (node->is_lent[index])
		return false;
	traffic_fill(&node->traffic, words, number);
	result = udg_send_message(node->endpoint, &message);
	if (result == -EAGAIN)
		return false;
	check(node, result);
	node->is_lent[index] = true;
	return true;
}

static void process(void *transport)
{
	struct node *node = transport;

	check(node, udg_process(node->endpoint, 0));
}

static void describe_rails(const struct node *node)
{
	struct udg_info info = { .size = sizeof(info) };

	printf(", \"rails\": [");
	for (uint32_t i = 0; udg_rail_info_get(node->endpoint, i, &info) == 0; i++) {
		printf("%s{\"is_working\": %d, \"locked_bytes\": %" PRIu64, i ? ", " : "",
		       info.rail_state == UDG_RAIL_WORKING, info.locked_bytes);
		print_text("device", info.device);
		print_text("address", info.address);
		putchar('}');
	}
	putchar(']');
}

static void describe_paths(const struct node *node)
{
	static const char *const states[] = { [UDG_PATH_UNPROVEN] = "unproven",
					      [UDG_PATH_IN_USE] = "in-use",
					      [UDG_PATH_STANDBY] = "standby",
					      [UDG_PATH_DOWN] = "down",
					      [UDG_PATH_REFUSED] = "refused" };
	struct udg_path_info info = { .size = sizeof(info) };

	printf(", \"paths\": [");
	for (uint32_t i = 0; udg_path_info_get(node->endpoint, node->peer, i, &info) == 0; i++) {
		printf("%s{\"rail\": %u, \"mtu\": %u", i ? ", " : "", info.rail, info.mtu);
		print_text("state", states[info.state]);
		print_text("backend", udg_backend_name(info.backend));
		print_text("remote", info.remote);
		print_text("reason", info.reason);
		putchar('}');
	}
	putchar(']');
}

static void describe(void *transport)
{
	const struct node *node = transport;
	struct udg_stats stats = { .size = sizeof(stats) };

	check(node, udg_stats_get(node->endpoint, &stats));
	printf(", \"ok\": %" PRIu64 ", \"not_ok\": %" PRIu64 ", \"moves\": %" PRIu64
	       ", \"retransmits\": %" PRIu64 ", \"zero_copy_packets\": %" PRIu64,
	       stats.tx_ok, stats.tx_unknown + stats.tx_failed, stats.path_moves,
	       stats.tx_retransmits, stats.tx_zero_copy);
	describe_rails(node);
	describe_paths(node);
}

static void take_option(struct node *node, struct udg_config *config, char *name)
{
	char *value = strchr(name, '=');
	struct udg_error error;
	uint64_t number;

	if (!value)
		traffic_fail(name, "give NAME=VALUE");
	*value++ = '\0';
	number = strtoull(value, NULL, 10);
	if (strcmp(name, "bind") == 0)
		config->bind = value;
	else if (strcmp(name, "peer") == 0)
		node->peer_name = value;
	else if (strcmp(name, "group") == 0)
		node->group_name = value;
	else if (strcmp(name, "size") == 0)
		node->traffic.size = number;
	else if (strcmp(name, "rate") == 0)
		node->traffic.rate = number;
	else if (strcmp(name, "reliable") == 0)
		node->send_flags |= number ? UDG_SEND_RELIABLE : 0;
	else if (strcmp(name, "zero_copy") == 0)
		node->send_flags |= number ? UDG_SEND_ZERO_COPY : 0;
	else if (strcmp(name, "busy_ms") == 0)
		node->busy_ms = number;
	else if (udg_config_set(config, name, value, &error) < 0)
		traffic_fail(name, error.message);
}

static void make_buffers(struct node *node)
{
	const size_t size = node->traffic.size;

	if (!size)
		traffic_fail("size", "give a number above zero");
	node->buffer_count = BUFFER_BYTES / size > BUFFERS_MIN ? BUFFER_BYTES / size : BUFFERS_MIN;
	node->buffers = calloc(node->buffer_count, size);
	node->is_lent = calloc(node->buffer_count, sizeof(*node->is_lent));
	if (!node->buffers || !node->is_lent)
		traffic_fail("failover_node", "out of memory");
	if (node->send_flags & UDG_SEND_ZERO_COPY)
		check(node,
		      udg_memory_add(node->endpoint, node->buffers, node->buffer_count * size));
}

int main(int argc, char **argv)
{
	static const struct traffic_ops ops = { send_one, process, describe };
	struct node node = { .traffic = { .size = 64, .rate = 1000 } };
	struct udg_config config = { .size = sizeof(config),
				     .user = &node,
				     .on_receive = on_receive,
				     .on_sent = on_sent,
				     .on_event = on_event };
	struct udg_error error;

	for (int i = 1; i < argc; i++)
		take_option(&node, &config, argv[i]);
	if (udg_open(&config, &node.endpoint, &error) < 0)
		traffic_fail("failover_node", error.message);
	make_buffers(&node);
	if (node.peer_name)
		check(&node, udg_peer_add(node.endpoint, node.peer_name, &node.peer));
	if (node.group_name)
		check(&node, udg_group_join(node.endpoint, node.group_name, 0, &node.peer));
	traffic_run(&node.traffic, &ops, &node, check(&node, udg_fd(node.endpoint)));
	udg_close(node.endpoint);
	free(node.buffers);
	free(node.is_lent);
	return 0;
}
