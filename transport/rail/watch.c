#include "transport/rail/watch.h"

/*
 * An adapter writes a CQE first and raises its interrupt afterwards, so a poll can come between
 * the two. A wake-up counts as lost only if it has not come this long after its completion.
 */
#define WAKEUP_GRACE_NS (10 * NS_PER_MS)

/* Arming again during that wait would hide the loss, so the CQ is polled at this interval. */
#define UNARMED_POLL_NS (200 * NS_PER_US)

void watch_init(struct watch *watch, struct tx_ring *ring, uint64_t stall_timeout_ns)
{
	*watch = (struct watch){ .ring = ring };
	watchdog_init(&watch->dog, stall_timeout_ns);
}

void watch_forget(struct watch *watch)
{
	watchdog_sleep(&watch->dog);
	watch_disarm(watch);
}

static bool send_is_armed(const struct watch *watch)
{
	return watch->armed & WAKE_SEND && watch->armed_at == watch->ring->posted;
}

int watch_arm(struct watch *watch, struct device *device)
{
	uint32_t wanted = WAKE_RECEIVE & ~watch->armed;
	int result;

	watch->just_armed = true;
	if (tx_signalled_outstanding(watch->ring) && !send_is_armed(watch) &&
	    !watch->unannounced.count)
		wanted |= WAKE_SEND;
	result = wanted ? device->ops->arm(device, wanted) : 0;
	if (result < 0)
		return result;
	watch->armed |= wanted;
	if (wanted & WAKE_SEND)
		watch->armed_at = watch->ring->posted;
	return 0;
}

static enum watchdog_verdict observe(struct watch *watch, bool wakeup_missed)
{
	struct tx_ring *ring = watch->ring;
	const struct queue_sample sample = { .head = ring->posted,
					     .tail = ring->tail,
					     .signalled_outstanding =
						     tx_signalled_outstanding(ring),
					     .wakeup_missed = wakeup_missed };
	const enum watchdog_verdict verdict =
		watchdog_observe(&watch->dog, &sample, ring->context->now_ns);

	ring->signal_interval = MIN(watch->dog.pace, ring->max_signal_interval);
	return verdict;
}

void watch_start(struct watch *watch)
{
	struct context *context = watch->ring->context;

	if (!watchdog_is_asleep(&watch->dog) || watch->ring->tail == watch->ring->posted)
		return;
	/* A callback may have taken long before it sent, and that time is not the queue's. */
	context->now_ns = clock_now(context->clock);
	(void)observe(watch, false);
}

static void take_wakeups(struct watch *watch, struct device *device)
{
	const uint32_t fired = device->ops->take_wakeups(device);

	watch->armed &= ~fired;
	if (fired & WAKE_SEND)
		watch->unannounced.count = 0;
}

/* Whether a completion is bound to announce itself, so that there is no need to poll for it. */
static bool relies_on_wakeup(const struct watch *watch, const struct device *device)
{
	return send_is_armed(watch) && !watch->just_armed && !watch->unannounced.count &&
	       !watch->ring->paused && watch->ring->context->now_ns < device->deadline_ns;
}

/* A look has found completions that should have raised a wake-up. It may be on its way. */
static void await_wakeup(struct watch *watch, struct device *device, uint32_t completions)
{
	take_wakeups(watch, device);
	if (send_is_armed(watch) && !watch->ring->trouble)
		watch->unannounced = (struct unannounced){
			.count = completions,
			.alive_at_ns = watch->dog.alive_at_ns,
			.lost_at_ns = watch->ring->context->now_ns + WAKEUP_GRACE_NS,
		};
}

/*
 * A link that empties the queue between any two turns would never be timed, and so would go on
 * being signalled as if it were slow.
 */
static bool needs_timing(const struct watch *watch)
{
	const struct tx_ring *ring = watch->ring;

	return watchdog_is_asleep(&watch->dog) &&
	       ring->signal_interval < ring->max_signal_interval &&
	       ring->posted - ring->tail >= ring->max_signal_interval && !ring->paused;
}

struct sighting watch_poll(struct watch *watch, struct device *device, bool woken)
{
	struct tx_ring *ring = watch->ring;
	const uint64_t now_ns = ring->context->now_ns;
	const bool look_is_due = now_ns >= watch->dog.due_ns;
	const bool grace_is_over =
		unlikely(watch->unannounced.count) && now_ns >= watch->unannounced.lost_at_ns;
	struct sighting sighting = { .verdict = WATCHDOG_FINE };
	bool relied;

	if (woken || grace_is_over)
		take_wakeups(watch, device);
	relied = relies_on_wakeup(watch, device);
	watch->just_armed = false;
	if (ring->tail != ring->posted && (look_is_due || !relied)) {
		if (unlikely(needs_timing(watch)))
			(void)observe(watch, false);
		sighting.completions = tx_ring_reap(ring);
	}

	if (unlikely(grace_is_over && watch->unannounced.count)) {
		sighting.lost = watch->unannounced;
		sighting.verdict = observe(watch, true);
		watch_disarm(watch);
	} else if (unlikely(look_is_due)) {
		if (relied && sighting.completions)
			await_wakeup(watch, device, sighting.completions);
		sighting.verdict = observe(watch, false);
	}
	return sighting;
}

uint64_t watch_deadline_ns(const struct watch *watch)
{
	uint64_t due_ns = watch->dog.due_ns;

	if (likely(!watch->unannounced.count))
		return due_ns;
	if (watch->ring->tail != watch->ring->posted)
		due_ns = MIN(due_ns, watch->ring->context->now_ns + UNARMED_POLL_NS);
	return MIN(due_ns, watch->unannounced.lost_at_ns);
}
