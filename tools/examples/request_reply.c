/*
 * A request and reply service on reliable messages, driven by plain epoll.
 *
 *   request_reply 127.0.0.1:7200                        serves, until Ctrl-C or SIGTERM
 *   request_reply 127.0.0.1 127.0.0.1:7200 one two      asks, and prints ONE and TWO
 *
 * Reliable messages arrive once and in order, so a reply needs no request number and a client
 * needs no retries.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* for sigset_t under -std=c11 */
#endif
#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <udgram.h>
#include <unistd.h>

#define REPLY_MAX 65536
#define CLIENT_SECONDS 30

struct client {
	udg_peer_id server;
	char **requests;
	int count;
	int asked;
	int answered;
	bool failed;
};

/* ---- The server ------------------------------------------------------------------------- */

static void on_request(struct udg_endpoint *endpoint, const struct udg_incoming *request,
		       void *user)
{
	static unsigned char reply[REPLY_MAX];
	const unsigned char *text = request->data;
	const size_t length = request->length < REPLY_MAX ? request->length : REPLY_MAX;

	(void)user;
	for (size_t i = 0; i < length; i++)
		reply[i] = (unsigned char)toupper(text[i]);
	/* Each client has one request out, so only one that breaks that rule can fill its queue. */
	if (udg_send(endpoint, request->peer, reply, length, UDG_SEND_RELIABLE) < 0)
		fprintf(stderr, "request_reply: no reply sent: %s\n", udg_last_error(endpoint));
}

/* ---- The client ------------------------------------------------------------------------- */

static void ask_next(struct udg_endpoint *endpoint, void *user)
{
	struct client *client = user;

	if (client->asked == client->count || client->asked > client->answered)
		return;

	const char *text = client->requests[client->asked];
	const int result =
		udg_send(endpoint, client->server, text, strlen(text), UDG_SEND_RELIABLE);
	if (result == 0) {
		client->asked++;
	} else if (result != -EAGAIN) { /* after -EAGAIN, on_writable calls this again */
		fprintf(stderr, "request_reply: %s\n", udg_last_error(endpoint));
		client->failed = true;
	}
}

static void on_reply(struct udg_endpoint *endpoint, const struct udg_incoming *reply, void *user)
{
	struct client *client = user;

	printf("%.*s\n", (int)reply->length, (const char *)reply->data);
	client->answered++;
	ask_next(endpoint, client);
}

static void on_request_sent(struct udg_endpoint *endpoint, const struct udg_sent *sent, void *user)
{
	struct client *client = user;

	(void)endpoint;
	if (sent->outcome != UDG_OUTCOME_OK && client->answered < client->count) {
		fprintf(stderr, "request_reply: a request %s: %s\n",
			sent->outcome == UDG_OUTCOME_FAILED ? "was not sent" : "may be lost",
			strerror(-sent->error));
		client->failed = true;
	}
}

/* ---- The loop --------------------------------------------------------------------------- */

static int watch(int epoll_fd, int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = fd };

	return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event);
}

/* Runs until `stop_fd` is readable, or until `client`, if there is one, has finished. */
static int run(struct udg_endpoint *endpoint, int stop_fd, const struct client *client)
{
	const int epoll_fd = epoll_create1(EPOLL_CLOEXEC);

	if (epoll_fd < 0 || watch(epoll_fd, stop_fd) < 0 || watch(epoll_fd, udg_fd(endpoint)) < 0) {
		perror("request_reply: epoll");
		return 1;
	}
	while (!client || (!client->failed && client->answered < client->count)) {
		struct epoll_event event;

		if (epoll_wait(epoll_fd, &event, 1, -1) < 1)
			continue;
		if (event.data.fd == stop_fd)
			break;
		udg_process(endpoint, 0);
	}
	close(epoll_fd);
	return 0;
}

static int serve(struct udg_endpoint *endpoint)
{
	struct udg_info info = { .size = sizeof(info) };
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	const int signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);

	udg_info_get(endpoint, &info);
	fprintf(stderr, "listening on %s (%s)\n", info.address, udg_backend_name(info.backend));
	const int status = run(endpoint, signal_fd, NULL);
	close(signal_fd);
	return status;
}

static int ask(struct udg_endpoint *endpoint, const char *server, struct client *client)
{
	if (udg_peer_add(endpoint, server, &client->server) < 0) {
		fprintf(stderr, "request_reply: %s\n", udg_last_error(endpoint));
		return 1;
	}

	/* A server can take a request and then die, so the wait for replies needs its own limit. */
	const struct itimerspec limit = { .it_value.tv_sec = CLIENT_SECONDS };
	const int timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	timerfd_settime(timer_fd, 0, &limit, NULL);

	ask_next(endpoint, client);
	run(endpoint, timer_fd, client);
	close(timer_fd);
	if (client->answered == client->count)
		return 0;
	fprintf(stderr, "request_reply: %s answered %d of %d\n", server, client->answered,
		client->count);
	return 1;
}

int main(int argc, char **argv)
{
	if (argc < 2 || argc == 3) {
		fputs("usage: request_reply LOCAL_ADDRESS:PORT\n"
		      "       request_reply LOCAL_ADDRESS HOST:PORT TEXT...\n",
		      stderr);
		return 2;
	}

	const bool is_client = argc > 3;
	struct client client = { 0 };
	struct udg_config config = { .size = sizeof(config), .bind = argv[1] };
	if (is_client) {
		client.requests = argv + 3;
		client.count = argc - 3;
		config.user = &client;
		config.on_receive = on_reply;
		config.on_sent = on_request_sent;
		config.on_writable = ask_next;
	} else {
		config.on_receive = on_request;
	}

	struct udg_endpoint *endpoint;
	struct udg_error error;
	if (udg_open(&config, &endpoint, &error) < 0) {
		fprintf(stderr, "request_reply: %s\n", error.message);
		return 1;
	}
	const int status = is_client ? ask(endpoint, argv[2], &client) : serve(endpoint);
	udg_flush(endpoint, 1000);
	udg_close(endpoint);
	return status;
}
