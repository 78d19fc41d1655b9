/*
 * Three ways to send from application memory, over a working set of 64 buffers picked at random.
 *
 *   zero_copy BACKEND ADDRESS SECONDS SIZE copy|each|POOL_BOUND
 *
 * `copy` never registers. `each` registers a buffer for one send. A number keeps that many
 * registrations in the pool. The figure is the sender's, since only its work differs.
 */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/bench/support.h"

enum {
	BUFFERS = 64,
	IN_FLIGHT_MAX = 4
};

enum mode {
	MODE_COPY,
	MODE_EACH,
	MODE_POOL
};

struct buffer {
	char *data;
	bool busy;
};

struct sender {
	enum mode mode;
	size_t size;
	struct udg_endpoint *endpoint;
	udg_peer_id peer;
	struct buffer buffers[BUFFERS];
	unsigned seed;
	unsigned in_flight;
	uint64_t completed;
};

static atomic_bool finished;

static void *receive(void *endpoint)
{
	while (!atomic_load(&finished))
		bench_check(endpoint, udg_poll(endpoint));
	return NULL;
}

static void on_sent(struct udg_endpoint *endpoint, const struct udg_sent *sent, void *user)
{
	struct sender *sender = user;
	struct buffer *buffer = sent->cookie;

	if (sender->mode == MODE_EACH)
		bench_check(endpoint, udg_memory_remove(endpoint, buffer->data));
	buffer->busy = false;
	sender->in_flight--;
	sender->completed += sent->outcome == UDG_OUTCOME_OK;
}

static void send_one(struct sender *sender)
{
	struct udg_endpoint *endpoint = sender->endpoint;
	struct buffer *buffer;
	int result;

	do
		buffer = &sender->buffers[(unsigned)rand_r(&sender->seed) % BUFFERS];
	while (buffer->busy);
	const struct udg_outgoing message = {
		.peer = sender->peer,
		.data = buffer->data,
		.length = sender->size,
		.flags = sender->mode == MODE_COPY ? 0 : UDG_SEND_ZERO_COPY,
		.cookie = buffer,
	};

	if (sender->mode == MODE_EACH)
		bench_check(endpoint, udg_memory_add(endpoint, buffer->data, sender->size));
	buffer->busy = true;
	sender->in_flight++;
	while ((result = udg_send_message(endpoint, &message)) == -EAGAIN)
		bench_check(endpoint, udg_poll(endpoint));
	bench_check(endpoint, result);
	while (sender->in_flight >= IN_FLIGHT_MAX)
		bench_check(endpoint, udg_poll(endpoint));
}

static void make_buffers(struct sender *sender)
{
	for (int i = 0; i < BUFFERS; i++) {
		char *data = mmap(NULL, sender->size, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

		if (data == MAP_FAILED)
			bench_fail("mmap", strerror(errno));
		sender->buffers[i].data = data;
		if (sender->mode == MODE_POOL)
			bench_check(sender->endpoint,
				    udg_memory_add(sender->endpoint, data, sender->size));
	}
}

static double completed_per_second(struct sender *sender, double seconds)
{
	const double start = bench_seconds();

	sender->completed = 0;
	while (bench_seconds() < start + seconds)
		send_one(sender);
	bench_check(sender->endpoint, udg_flush(sender->endpoint, 30000));
	return (double)sender->completed / (bench_seconds() - start);
}

int main(int argc, char **argv)
{
	if (argc != 6)
		bench_fail("usage", "BACKEND ADDRESS SECONDS SIZE copy|each|POOL_BOUND");
	const double seconds = bench_number(argv[3]);
	struct sender sender = { .size = (size_t)bench_number(argv[4]), .seed = 1 };
	struct udg_config config = { .on_sent = on_sent, .user = &sender, .zero_copy_min = 1 };
	struct udg_stats stats = { .size = sizeof(stats) };
	pthread_t thread;

	if (strcmp(argv[5], "each") == 0) {
		sender.mode = MODE_EACH;
	} else if (strcmp(argv[5], "copy") != 0) {
		sender.mode = MODE_POOL;
		config.registration_count = (uint32_t)bench_number(argv[5]);
	}
	struct udg_endpoint *receiver = bench_open((struct udg_config){ 0 }, argv[1], argv[2]);
	sender.endpoint = bench_open(config, argv[1], argv[2]);
	sender.peer = bench_peer_add(sender.endpoint, receiver);
	make_buffers(&sender);
	if (pthread_create(&thread, NULL, receive, receiver))
		bench_fail("pthread_create", "cannot start the receiver");

	completed_per_second(&sender, seconds / 2); /* fills the pool */
	const double rate = completed_per_second(&sender, seconds);

	atomic_store(&finished, true);
	pthread_join(thread, NULL);
	bench_check(sender.endpoint, udg_stats_get(sender.endpoint, &stats));
	if (sender.mode != MODE_COPY && !stats.tx_zero_copy)
		bench_fail(argv[5], "every packet was copied after all");
	printf("{\"mib_per_s\": %f, \"zero_copy_percent\": %f}\n",
	       rate * (double)sender.size / (1 << 20),
	       100 * (double)stats.tx_zero_copy / (double)stats.tx_packets);
	udg_close(sender.endpoint);
	udg_close(receiver);
	return 0;
}
