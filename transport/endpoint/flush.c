#include "transport/endpoint/flush.h"

#include "transport/context/event.h"
#include "transport/endpoint/drive.h"
#include "transport/endpoint/endpoint.h"

static uint64_t unfinished(const struct udg_endpoint *endpoint)
{
	const struct udg_stats *stats = &endpoint->context.stats;

	return stats->tx_messages - stats->tx_ok - stats->tx_unknown - stats->tx_failed;
}

/* Acknowledgements keep coming due while data arrives, so only those owed so far are awaited. */
static bool is_done(struct udg_endpoint *endpoint)
{
	struct flush *flush = &endpoint->flush;

	if (unfinished(endpoint) || !list_is_empty(&endpoint->messages.scheduler.pool.finished)) {
		flush->messages_done = false;
		return false;
	}
	if (!flush->messages_done && list_is_empty(&endpoint->peers.owed_control)) {
		flush->messages_done = true;
		flush->last_send = endpoint->ring.head;
	}
	return flush->messages_done && endpoint->ring.tail >= flush->last_send;
}

bool flush_run(struct udg_endpoint *endpoint)
{
	struct flush *flush = &endpoint->flush;
	struct tx_ring *ring = &endpoint->ring;

	/* Do not wait for the watchdog to get round to an unsignalled tail. */
	if (endpoint->context.healthy && ring->tail != ring->posted &&
	    !tx_signalled_outstanding(ring))
		tx_ring_probe(ring);
	flush->done = is_done(endpoint);
	if (flush->wants_event && (flush->done || endpoint->context.now_ns >= flush->deadline_ns)) {
		flush->wants_event = false;
		event_post(&endpoint->context,
			   (struct udg_event){ .type = UDG_EVENT_FLUSHED,
					       .error = flush->done ? 0 : -ETIMEDOUT },
			   LOG_ENDPOINT, UDG_LOG_DEBUG, "%s",
			   flush->done ? "everything is flushed" : "the flush ran out of time");
		return true;
	}
	return flush->done;
}

static void begin(struct udg_endpoint *endpoint)
{
	endpoint->flush.messages_done = false;
	endpoint->flush.done = false;
	endpoint_kick(endpoint);
}

int udg_flush_start(struct udg_endpoint *endpoint, int timeout_ms)
{
	const int result = endpoint_check_open(endpoint);

	if (result < 0)
		return result;
	if (endpoint->flush.wants_event)
		return endpoint_fail(endpoint, -EALREADY,
				     "a flush is under way; wait for its event");
	endpoint->flush.wants_event = true;
	endpoint->flush.deadline_ns = drive_deadline_ns(endpoint, timeout_ms);
	begin(endpoint);
	return 0;
}

int udg_flush(struct udg_endpoint *endpoint, int timeout_ms)
{
	int result = drive_check(endpoint);
	uint64_t deadline_ns;

	if (result < 0)
		return result;
	deadline_ns = drive_deadline_ns(endpoint, timeout_ms);
	endpoint->flush.blocking = true;
	begin(endpoint);
	do {
		result = drive_until(endpoint, deadline_ns);
		if (result == -ESHUTDOWN)
			return result;
	} while (result >= 0 && !endpoint->flush.done &&
		 clock_now(endpoint->context.clock) < deadline_ns);
	endpoint->flush.blocking = false;
	if (result < 0 || endpoint->flush.done)
		return MIN(result, 0);
	return endpoint_fail(endpoint, -ETIMEDOUT,
			     "after %d ms, %llu messages have no outcome and %u packets are in the "
			     "send queue",
			     timeout_ms, (unsigned long long)unfinished(endpoint),
			     tx_outstanding(&endpoint->ring));
}
