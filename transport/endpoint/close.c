/* Closing an endpoint. The order is what makes it safe, so it is all in one place. */
#include <stdlib.h>
#include <sys/mman.h>

#include "transport/context/event.h"
#include "transport/endpoint/attach.h"
#include "transport/endpoint/endpoint.h"
#include "transport/queue/parking.h"

/* When this returns, the hardware can no longer read any of the application's memory. */
static void stop_device(struct udg_endpoint *endpoint)
{
	struct tx_ring *ring = &endpoint->ring;

	if (endpoint->context.domain) {
		if (ring->store && ring->tail != ring->posted)
			tx_ring_reap(ring); /* what is known to have left is not "unknown" */
		attach_release(endpoint);
		if (ring->store)
			tx_ring_park(ring, NULL);
	}
	if (ring->store)
		tx_ring_drop_pins(ring);
	endpoint->messages.scheduler.pool.registrations = NULL;
	reg_pool_destroy(endpoint->registrations);
	endpoint->registrations = NULL;
}

static void settle_accounts(struct udg_endpoint *endpoint)
{
	if (endpoint->peers.context)
		peers_fini(&endpoint->peers);
	if (endpoint->ring.store)
		tx_ring_fini(&endpoint->ring);
	if (!endpoint->peers.context)
		return; /* it never opened, so the application has never heard of it */

	endpoint_deliver_outcomes(endpoint);
	for (struct queued_event *unsaid; (unsaid = event_take(&endpoint->context));)
		free(unsaid);
	log_report_dropped(&endpoint->context.log);
	if (endpoint->settings.config.on_event) {
		const struct udg_event closed = { .size = sizeof(closed),
						  .type = UDG_EVENT_CLOSED,
						  .time_ns = clock_now(endpoint->context.clock),
						  .message = "the endpoint is closed" };

		endpoint->settings.config.on_event(endpoint, &closed,
						   endpoint->settings.config.user);
	}
}

static void free_endpoint(struct udg_endpoint *endpoint)
{
	if (endpoint->is_ours)
		munmap((void *)endpoint->is_ours, sizeof(*endpoint->is_ours));
	free(endpoint);
}

void endpoint_destroy(struct udg_endpoint *endpoint)
{
	/* The device, the threads and the descriptors' state are the parent's. Touch none of it. */
	if (endpoint->is_ours && !*endpoint->is_ours) {
		if (endpoint->poller)
			poller_abandon(endpoint->poller);
		free_endpoint(endpoint);
		return;
	}
	endpoint->context.closing = true;
	endpoint->in_turn = true; /* so that the last callbacks cannot start one, or close again */
	stop_device(endpoint);
	settle_accounts(endpoint);
	holds_fini(&endpoint->holds);
	if (endpoint->poller)
		poller_destroy(endpoint->poller);
	if (endpoint->context.worker)
		worker_close(endpoint->context.worker, endpoint->settings.config.linger_ms);
	if (endpoint->faults)
		fault_plan_put(endpoint->faults);
	messages_fini(&endpoint->messages);
	free_endpoint(endpoint);
}

void udg_close(struct udg_endpoint *endpoint)
{
	if (!endpoint)
		return;
	endpoint->context.closing = true;
	if (!endpoint->in_turn)
		endpoint_destroy(endpoint);
}
