/*
 * One endpoint that a test steers:  reach_node BIND TIMEOUT_MS
 *
 * It reads commands, one a line, and prints all that happens as lines of JSON. It calls only what
 * the first release has, so it runs on that library too. BIND may be empty, and TIMEOUT_MS, which
 * is for finding a peer and for hearing from it, zero. Other settings come from the environment.
 *
 *   add NAME                        names a peer
 *   send PEER NUMBER LENGTH FLAGS   sends to that id, or with 0 to the peer that was named last
 *   peer PEER                       describes it
 *   stats
 *   spin TURNS                      busy-polls, between two calls of getppid() that strace can see
 *
 * A message with the flag ECHO is sent back. The end of the input closes the endpoint.
 */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <time.h>
#include <udgram.h>
#include <unistd.h>

enum label_flags {
	RELIABLE = 1 << 0,
	ECHO = 1 << 1
};

/* How a message starts. The rest is a pattern that depends on its number. */
struct label {
	uint32_t number;
	uint32_t flags;
};

struct waiting {
	STAILQ_ENTRY(waiting) next;
	udg_peer_id peer;
	struct label label;
	size_t length;
};

static STAILQ_HEAD(, waiting) queue = STAILQ_HEAD_INITIALIZER(queue);
static uint8_t bytes[1 << 20];

static void begin_line(const char *kind)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	printf("{\"kind\": \"%s\", \"time\": %lld.%09ld", kind, (long long)now.tv_sec, now.tv_nsec);
}

static void put_number(const char *key, int64_t value)
{
	printf(", \"%s\": %" PRId64, key, value);
}

static void put_text(const char *key, const char *text)
{
	printf(", \"%s\": \"", key);
	for (; *text; text++)
		putchar(*text == '"' || *text == '\\' ? '\'' : *text);
	putchar('"');
}

static void end_line(void)
{
	puts("}");
}

static void compose(struct label label, size_t length)
{
	memcpy(bytes, &label, sizeof(label));
	for (size_t i = sizeof(label); i < length; i++)
		bytes[i] = (uint8_t)(i % 251 + label.number);
}

static void enqueue(udg_peer_id peer, struct label label, size_t length)
{
	struct waiting *message = malloc(sizeof(*message));

	if (!message || length < sizeof(label) || length > sizeof(bytes))
		abort();
	*message = (struct waiting){ .peer = peer, .label = label, .length = length };
	STAILQ_INSERT_TAIL(&queue, message, next);
}

static void send_waiting(struct udg_endpoint *endpoint)
{
	for (struct waiting *message; (message = STAILQ_FIRST(&queue));) {
		int result;

		compose(message->label, message->length);
		result = udg_send(endpoint, message->peer, bytes, message->length,
				  message->label.flags & RELIABLE ? UDG_SEND_RELIABLE : 0);
		if (result == -EAGAIN)
			return;
		if (result < 0) {
			begin_line("refusal");
			put_text("message", udg_last_error(endpoint));
			end_line();
		}
		STAILQ_REMOVE_HEAD(&queue, next);
		free(message);
	}
}

static void on_receive(struct udg_endpoint *endpoint, const struct udg_incoming *message,
		       void *user)
{
	struct label label = { 0 };

	(void)endpoint, (void)user;
	if (message->length >= sizeof(label))
		memcpy(&label, message->data, sizeof(label));
	compose(label, message->length);
	begin_line(memcmp(bytes, message->data, message->length) == 0 ? "message" : "damage");
	put_number("peer", (int64_t)message->peer);
	put_number("number", label.number);
	put_number("length", (int64_t)message->length);
	end_line();
	if (label.flags & ECHO)
		enqueue(message->peer, (struct label){ label.number, label.flags & RELIABLE },
			message->length);
}

static void on_sent(struct udg_endpoint *endpoint, const struct udg_sent *sent, void *user)
{
	(void)endpoint, (void)user;
	begin_line("outcome");
	put_number("peer", (int64_t)sent->peer);
	put_number("error", -sent->error);
	end_line();
}

static void on_event(struct udg_endpoint *endpoint, const struct udg_event *event, void *user)
{
	(void)endpoint, (void)user;
	begin_line(udg_event_name(event->type));
	put_number("peer", (int64_t)event->peer);
	put_number("error", -event->error);
	put_text("message", event->message);
	end_line();
}

static void describe_peer(struct udg_endpoint *endpoint, udg_peer_id peer)
{
	struct udg_peer_info info = { .size = sizeof(info) };

	put_number("error", -udg_peer_info_get(endpoint, peer, &info));
	put_text("address", info.address);
	put_text("backend", udg_backend_name(info.backend));
	put_number("mtu", info.path_mtu);
	put_text("reason", info.path_reason);
}

static void describe_stats(struct udg_endpoint *endpoint)
{
	struct udg_stats stats = { .size = sizeof(stats) };

	put_number("error", -udg_stats_get(endpoint, &stats));
	put_number("peers", (int64_t)stats.peers);
	put_number("rx_control_packets", (int64_t)stats.rx_control_packets);
	put_number("rx_refused", (int64_t)stats.rx_refused);
}

static void spin(struct udg_endpoint *endpoint, uint64_t turns)
{
	(void)getppid();
	while (turns-- > 0)
		(void)udg_poll(endpoint);
	(void)getppid();
}

static uint64_t next_number(char **words)
{
	return strtoull(*words, words, 10);
}

static void obey(struct udg_endpoint *endpoint, char *words)
{
	static udg_peer_id named_last;
	const char *command = strsep(&words, " ");

	if (strcmp(command, "send") == 0) {
		const udg_peer_id peer = next_number(&words);
		const uint32_t number = (uint32_t)next_number(&words);
		const size_t length = next_number(&words);

		enqueue(peer ? peer : named_last,
			(struct label){ number, (uint32_t)next_number(&words) }, length);
		return;
	}
	begin_line("reply");
	if (strcmp(command, "add") == 0) {
		put_number("error", -udg_peer_add(endpoint, words, &named_last));
		put_number("peer", (int64_t)named_last);
	} else if (strcmp(command, "peer") == 0) {
		describe_peer(endpoint, next_number(&words));
	} else if (strcmp(command, "stats") == 0) {
		describe_stats(endpoint);
	} else if (strcmp(command, "spin") == 0) {
		spin(endpoint, next_number(&words));
	} else {
		abort();
	}
	end_line();
}

/* Returns false at the end of the input. */
static bool read_commands(struct udg_endpoint *endpoint)
{
	static char text[4096];
	static size_t used;
	const ssize_t count = read(STDIN_FILENO, text + used, sizeof(text) - used);

	if (count <= 0)
		return false;
	used += (size_t)count;
	for (char *end; (end = memchr(text, '\n', used));) {
		*end++ = '\0';
		obey(endpoint, text);
		used -= (size_t)(end - text);
		memmove(text, end, used);
	}
	return true;
}

static void serve(struct udg_endpoint *endpoint)
{
	struct pollfd watched[] = { { .fd = STDIN_FILENO, .events = POLLIN },
				    { .fd = udg_fd(endpoint), .events = POLLIN } };

	while (fflush(stdout) == 0 && poll(watched, 2, -1) > 0) {
		if (watched[0].revents && !read_commands(endpoint))
			return;
		if (watched[1].revents)
			(void)udg_process(endpoint, 0);
		send_waiting(endpoint);
	}
}

static int run(const char *bind, uint32_t timeout_ms)
{
	const struct udg_config config = { .size = sizeof(config),
					   .bind = bind[0] ? bind : NULL,
					   .peer_timeout_ms = timeout_ms,
					   .resolve_timeout_ms = timeout_ms,
					   .on_receive = on_receive,
					   .on_sent = on_sent,
					   .on_event = on_event };
	struct udg_info info = { .size = sizeof(info) };
	struct udg_endpoint *endpoint;
	struct udg_error error;

	begin_line("open");
	if (udg_open(&config, &endpoint, &error) < 0) {
		put_text("failure", error.message);
		end_line();
		return EXIT_FAILURE;
	}
	(void)udg_info_get(endpoint, &info);
	put_text("backend", udg_backend_name(info.backend));
	put_text("device", info.device);
	put_number("port", info.port);
	put_number("gid_index", info.gid_index);
	put_number("rails", info.rail_count);
	end_line();
	serve(endpoint);
	udg_close(endpoint);
	for (struct waiting *message; (message = STAILQ_FIRST(&queue)); free(message))
		STAILQ_REMOVE_HEAD(&queue, next);
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	if (argc == 3)
		return run(argv[1], (uint32_t)next_number(&argv[2]));
	(void)fputs("usage: reach_node BIND TIMEOUT_MS\n", stderr);
	return EXIT_FAILURE;
}
