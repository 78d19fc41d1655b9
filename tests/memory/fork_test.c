#include <errno.h>
#include <ev.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/node.h"

static void check_child_succeeded(pid_t child)
{
	int status;

	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
}

static int use_the_parents_endpoint(struct udg_endpoint *endpoint, udg_peer_id peer)
{
	struct udg_stats stats = { .size = sizeof(stats) };
	const int results[] = {
		udg_send(endpoint, peer, "x", 1, 0),
		udg_send(endpoint, peer, "x", 1, UDG_SEND_RELIABLE),
		udg_process(endpoint, 0),
		udg_poll(endpoint),
		udg_flush(endpoint, 0),
		udg_peer_remove(endpoint, peer),
		udg_memory_add(endpoint, &stats, sizeof(stats)),
		udg_stats_get(endpoint, &stats),
	};

	udg_close(endpoint);
	for (size_t i = 0; i < sizeof(results) / sizeof(results[0]); i++)
		if (results[i] != -EBADF)
			return 1 + (int)i;
	return 0;
}

NODE_TEST(a_child_can_neither_use_nor_harm_the_parents_endpoint)
{
	struct node *a = node_open(NULL);
	struct node *b = node_open(NULL);
	const udg_peer_id peer = node_connect(a, b);
	pid_t child;

	node_send(a, peer, 20, 64, 0);
	RUN_UNTIL(b->received == 20);
	CHECK(udg_poll(a->endpoint) >= 0);
	child = fork();
	if (child == 0) {
		udg_close(b->endpoint);
		_exit(use_the_parents_endpoint(a->endpoint, peer));
	}
	check_child_succeeded(child);
	node_send(a, peer, 20, 1000, 0);
	RUN_UNTIL(b->received == 40);
	CHECK_EQ(b->corrupt + b->duplicates, 0);
	(void)node_connect(node_open(NULL), b);
}

TEST(a_child_that_runs_the_inherited_loop_still_has_a_handle_to_close)
{
	struct ev_loop *loop = ev_loop_new(EVFLAG_AUTO);
	const struct udg_config config = test_config(&(struct udg_config){ .loop = loop });
	struct udg_endpoint *endpoint;
	pid_t child;

	CHECK_EQ(udg_open(&config, &endpoint, NULL), 0);
	child = fork();
	if (child == 0) {
		ev_loop_fork(loop);
		ev_run(loop, 0); /* returns, since the endpoint has left it */
		_exit(use_the_parents_endpoint(endpoint, 1));
	}
	check_child_succeeded(child);
	udg_close(endpoint);
	ev_loop_destroy(loop);
}

/* With a child alive, the parent's first write to a page would copy it away from the device. */
NODE_TEST(traffic_is_intact_while_a_child_lives)
{
	enum {
		LENGTH = 2000
	};
	struct node *a = node_open(NULL);
	struct node *b = node_open(NULL);
	const udg_peer_id peer = node_connect(a, b);
	uint8_t *lent = calloc(1, LENGTH);
	int leash[2];
	pid_t child;

	CHECK_EQ(udg_memory_add(a->endpoint, lent, LENGTH), 0);
	CHECK_EQ(pipe(leash), 0);
	child = fork();
	if (child == 0) {
		close(leash[1]);
		_exit(read(leash[0], lent, 1) != 0 || lent[LENGTH - 1] != 0);
	}
	node_send(a, peer, 20, LENGTH, 0);
	test_payload_fill(lent, LENGTH, 20);
	RUN_UNTIL(udg_send(a->endpoint, peer, lent, LENGTH, UDG_SEND_ZERO_COPY) == 0);
	RUN_UNTIL(b->received == 21);
	CHECK(b->corrupt == 0 && b->last_number == 20);
	close(leash[0]);
	close(leash[1]);
	check_child_succeeded(child);
	node_close(a);
	free(lent);
}
