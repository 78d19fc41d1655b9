/*
 * The failover tests' traffic over kronosnet, with two links and the library's default timers.
 *
 *   knet ID RATE OUR_FIRST OUR_SECOND THEIR_FIRST THEIR_SECOND
 *
 * ID is 1 at one end and 2 at the other.
 */
#include <errno.h>
#include <libknet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/failover/traffic.h"

#define LINKS 2
#define MESSAGE_WORDS 8
#define PORT "7000"

struct knet {
	struct traffic traffic;
	knet_handle_t handle;
	knet_node_id_t peer;
	int8_t channel;
};

static void check(const char *what, int result)
{
	if (result < 0)
		traffic_fail(what, strerrordesc_np(errno));
}

static bool send_one(void *transport, uint64_t number)
{
	const struct knet *knet = transport;
	uint64_t words[MESSAGE_WORDS];

	traffic_fill(&knet->traffic, words, number);
	return knet_send(knet->handle, (const char *)words, sizeof(words), knet->channel) > 0;
}

static void process(void *transport)
{
	struct knet *knet = transport;
	char message[MESSAGE_WORDS * sizeof(uint64_t)];
	ssize_t length;

	while ((length = knet_recv(knet->handle, message, sizeof(message), knet->channel)) > 0)
		traffic_count(&knet->traffic, message, (size_t)length);
}

static void describe(void *transport)
{
	const struct knet *knet = transport;

	printf(", \"paths\": [");
	for (uint8_t link = 0; link < LINKS; link++) {
		struct knet_link_status status;

		check("knet_link_get_status", knet_link_get_status(knet->handle, knet->peer, link,
								   &status, sizeof(status)));
		printf("%s{\"state\": \"%s\"}", link ? ", " : "",
		       status.connected ? "standby" : "down");
	}
	putchar(']');
}

static void on_socket_error(void *user, int fd, int8_t channel, uint8_t direction, int result,
			    int error)
{
	(void)user;
	(void)fd;
	(void)channel;
	(void)direction;
	(void)result;
	traffic_fail("kronosnet's data socket", strerrordesc_np(error));
}

static void add_link(const struct knet *knet, uint8_t link, const char *ours, const char *theirs)
{
	struct sockaddr_storage from = { 0 };
	struct sockaddr_storage to = { 0 };

	check(ours, knet_strtoaddr(ours, PORT, &from, sizeof(from)));
	check(theirs, knet_strtoaddr(theirs, PORT, &to, sizeof(to)));
	check("knet_link_set_config", knet_link_set_config(knet->handle, knet->peer, link,
							   KNET_TRANSPORT_UDP, &from, &to, 0));
	check("knet_link_set_priority",
	      knet_link_set_priority(knet->handle, knet->peer, link, (uint8_t)(LINKS - link)));
	check("knet_link_set_enable", knet_link_set_enable(knet->handle, knet->peer, link, 1));
}

int main(int argc, char **argv)
{
	static const struct traffic_ops ops = { send_one, process, describe };
	struct knet knet = { .traffic.size = MESSAGE_WORDS * sizeof(uint64_t), .channel = -1 };
	int fd = 0;

	if (argc != 3 + 2 * LINKS)
		traffic_fail("usage", "ID RATE OUR_FIRST OUR_SECOND THEIR_FIRST THEIR_SECOND");
	knet.peer = strcmp(argv[1], "1") == 0 ? 2 : 1;
	knet.traffic.rate = strtoull(argv[2], NULL, 10);
	knet.handle = knet_handle_new((knet_node_id_t)(3 - knet.peer), 0, KNET_LOG_ERR);
	check("knet_handle_new", knet.handle ? 0 : -1);
	check("knet_handle_enable_sock_notify",
	      knet_handle_enable_sock_notify(knet.handle, NULL, on_socket_error));
	check("knet_handle_add_datafd", knet_handle_add_datafd(knet.handle, &fd, &knet.channel));
	check("knet_host_add", knet_host_add(knet.handle, knet.peer));
	for (uint8_t link = 0; link < LINKS; link++)
		add_link(&knet, link, argv[3 + link], argv[3 + LINKS + link]);
	check("knet_handle_setfwd", knet_handle_setfwd(knet.handle, 1));
	traffic_run(&knet.traffic, &ops, &knet, fd);
	return 0;
}
