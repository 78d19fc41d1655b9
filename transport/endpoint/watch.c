#include "transport/endpoint/watch.h"

#include "transport/endpoint/endpoint.h"

void watch_init(struct watch *watch, uint64_t stall_timeout_ns)
{
	watchdog_init(&watch->dog, stall_timeout_ns);
}

void watch_forget(struct watch *watch)
{
	watchdog_sleep(&watch->dog);
	watch->armed = 0;
}

static bool send_is_armed(const struct udg_endpoint *endpoint)
{
	return endpoint->watch.armed & WAKE_SEND &&
	       endpoint->watch.armed_at == endpoint->ring.posted;
}

void watch_arm(struct udg_endpoint *endpoint)
{
	struct device *device = context_device(&endpoint->context);
	struct watch *watch = &endpoint->watch;
	uint32_t wanted = WAKE_RECEIVE & ~watch->armed;
	int result;

	watch->just_armed = true;
	if (tx_signalled_outstanding(&endpoint->ring) && !send_is_armed(endpoint))
		wanted |= WAKE_SEND;
	if (!device || !wanted)
		return;
	result = device->ops->arm(device, wanted);
	if (result < 0) {
		recovery_cq_failed(endpoint, result);
		return;
	}
	watch->armed |= wanted;
	if (wanted & WAKE_SEND)
		watch->armed_at = endpoint->ring.posted;
}

static void observe(struct udg_endpoint *endpoint, uint32_t found, bool wakeup_missed)
{
	struct tx_ring *ring = &endpoint->ring;
	struct watchdog *dog = &endpoint->watch.dog;
	const uint64_t alive_at_ns =
		watchdog_is_asleep(dog) ? endpoint->context.now_ns : dog->alive_at_ns;
	const struct queue_sample sample = { .head = ring->posted,
					     .tail = ring->tail,
					     .signalled_outstanding =
						     tx_signalled_outstanding(ring),
					     .wakeup_missed = wakeup_missed };
	const enum watchdog_verdict verdict =
		watchdog_observe(dog, &sample, endpoint->context.now_ns);

	ring->signal_interval = MIN(dog->pace, ring->max_signal_interval);
	switch (verdict) {
	case WATCHDOG_FINE:
		break;
	case WATCHDOG_LOST_WAKEUP:
		endpoint->watch.armed = 0;
		incident_lost_wakeup(endpoint, found, alive_at_ns);
		break;
	case WATCHDOG_PROBE:
		log_debug(&endpoint->context.log, LOG_WATCHDOG, "probing %u unsignalled sends",
			  tx_outstanding(ring));
		tx_ring_probe(ring);
		break;
	case WATCHDOG_STALL:
		recovery_stalled(endpoint);
		break;
	}
}

void watch_start(struct udg_endpoint *endpoint)
{
	if (!watchdog_is_asleep(&endpoint->watch.dog) ||
	    endpoint->ring.tail == endpoint->ring.posted ||
	    !recovery_expects_completions(&endpoint->recovery))
		return;
	/* A callback may have taken long before it sent, and that time is not the queue's. */
	endpoint->context.now_ns = clock_now(endpoint->context.clock);
	observe(endpoint, 0, false);
}

/* Whether a completion is bound to announce itself, so that there is no need to poll for it. */
static bool relies_on_wakeup(const struct udg_endpoint *endpoint, const struct device *device)
{
	return send_is_armed(endpoint) && !endpoint->watch.just_armed &&
	       endpoint->context.healthy && endpoint->context.now_ns < device->deadline_ns;
}

uint32_t watch_poll(struct udg_endpoint *endpoint, const struct poller_turn *turn)
{
	struct device *device = context_device(&endpoint->context);
	struct watch *watch = &endpoint->watch;
	const bool look_is_due = turn->now_ns >= watch->dog.due_ns;
	uint32_t found = 0;
	bool relied;

	if (turn->ready & 1u << POLLER_SOURCE_WAKE)
		watch->armed &= ~device->ops->take_wakeups(device);
	relied = relies_on_wakeup(endpoint, device);
	watch->just_armed = false;
	if (endpoint->ring.tail != endpoint->ring.posted && (look_is_due || !relied))
		found = tx_ring_reap(&endpoint->ring);
	if (likely(!look_is_due))
		return found;

	/* The wake-up may have come since the turn began, so ask before calling it lost. */
	if (relied && found)
		watch->armed &= ~device->ops->take_wakeups(device);
	observe(endpoint, found,
		relied && found && send_is_armed(endpoint) && !endpoint->ring.trouble);
	return found;
}
