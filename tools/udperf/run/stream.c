/* The bandwidth test. These loops are measured: they do nothing for each message but stamp it. */
#include "tools/udperf/run/roles.h"

static uint64_t due_by_now(const struct worker *worker)
{
	const uint64_t elapsed_ns = worker->driver.now_ns - worker->schedule_ns;
	const uint64_t due = elapsed_ns / SECOND * worker->rate +
			     elapsed_ns % SECOND * worker->rate / SECOND + 1;

	return excess(due, worker->outbox.sent);
}

/* Making up for an outage in one rush would overrun the receiver, and look like its loss. */
static void put_off_schedule(struct worker *worker)
{
	worker->schedule_ns +=
		excess(worker->driver.now_ns, worker_due_ns(worker, worker->outbox.sent));
}

/* Returns when it is worth trying again. */
static uint64_t send_burst(struct worker *worker, uint64_t limit)
{
	if (worker->blocked) {
		if (worker->rate && worker->events.open)
			put_off_schedule(worker);
		return NEVER;
	}
	if (worker->rate)
		limit = smaller(limit, due_by_now(worker));
	if (limit == 0)
		return worker_due_ns(worker, worker->outbox.sent);
	if (outbox_prepare(&worker->outbox, limit) && worker->options->verify)
		driver_sync(&worker->driver);

	const bool taken = worker_send(worker);

	driver_lap(&worker->driver);
	if (!taken)
		return NEVER;
	worker->accepted_ns = worker->driver.now_ns;
	return NO_WAIT;
}

static void send_stream(struct worker *worker)
{
	for (uint64_t remaining; (remaining = worker_remaining(worker)) > 0;)
		worker_turn(worker, send_burst(worker, remaining));
}

static void receive_stream(struct udg_endpoint *endpoint, const struct udg_incoming *messages,
			   size_t count, void *user)
{
	struct worker *worker = user;

	(void)endpoint;
	reception_count(&worker->reception, messages, count);
	reception_time(&worker->reception, monotonic_ns(), count);
}

const struct role role_sender = { .originate = send_stream };
const struct role role_receiver = { .receive = receive_stream };
const struct role role_duplex = { .originate = send_stream, .receive = receive_stream };
