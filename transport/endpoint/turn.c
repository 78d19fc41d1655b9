/* One turn of an endpoint: everything that it does by itself happens here, in this order. */
#include <stdlib.h>

#include "transport/context/event.h"
#include "transport/endpoint/endpoint.h"
#include "transport/peer/contact.h"

#define RECEIVE_BATCH 32u
#define RECEIVE_PAUSE_TURNS 7u
#define DEVICE_EVENTS_PER_TURN 256u

/* Control packets go first: they are few, and data waits on them. */
static void send_waiting(struct udg_endpoint *endpoint)
{
	if (unlikely(endpoint->context.closing))
		return;
	if (!list_is_empty(&endpoint->peers.owed_control))
		peers_send_owed(&endpoint->peers);
	if (tx_scheduler_has_work(&endpoint->messages.scheduler))
		tx_scheduler_pump(&endpoint->messages.scheduler);
	tx_ring_post(&endpoint->ring);
}

/* Returns whether it left some for the next turn. */
static bool take_device_events(struct udg_endpoint *endpoint, struct device *device)
{
	struct device_event event;

	for (uint32_t i = 0; i < DEVICE_EVENTS_PER_TURN; i++) {
		if (!device->ops->next_event(device, &event))
			return false;
		if (event.type == DEVICE_EVENT_RESOLVED)
			search_resolved(&endpoint->peers, &event);
		else
			recovery_device_event(endpoint, event.type);
	}
	return true;
}

static uint32_t receive(struct udg_endpoint *endpoint, struct device *device, uint32_t budget)
{
	struct rx_train trains[RECEIVE_BATCH];
	uint32_t packets = 0;

	while (packets < budget && !endpoint->context.closing) {
		const uint32_t wanted = MIN(budget - packets, RECEIVE_BATCH);
		const int count = device->ops->poll_receive(device, trains, wanted);

		if (unlikely(count < 0))
			recovery_cq_failed(endpoint, count);
		if (count <= 0)
			break;
		packets += rx_demux_take(&endpoint->messages.demux, trains, (uint32_t)count);
		send_waiting(endpoint);
		if ((uint32_t)count < wanted)
			break;
	}
	return packets;
}

static void poll_device(struct udg_endpoint *endpoint, struct device *device,
			const struct poller_turn *turn, struct poller_result *result)
{
	const bool was_stopped = endpoint->ring.stopped;
	uint32_t packets;

	if (unlikely(turn->ready & 1u << POLLER_SOURCE_EVENTS ||
		     turn->now_ns >= device->deadline_ns))
		result->again = take_device_events(endpoint, device);
	result->work = watch_poll(endpoint, turn);
	/* A sender that is held back only by its own queue need not look for packets every time. */
	if (result->work && was_stopped && !endpoint->ring.stopped && endpoint->receive_pause &&
	    !turn->ready) {
		endpoint->receive_pause--;
		return;
	}
	packets = receive(endpoint, device, turn->budget);
	endpoint->receive_pause = packets ? 0 : RECEIVE_PAUSE_TURNS;
	result->work += packets;
}

static uint64_t message_deadline_ns(const struct udg_endpoint *endpoint)
{
	const uint64_t peers_ns = timers_next_ns(&endpoint->peers.timers);
	const uint64_t tx_scheduler_ns = timers_next_ns(&endpoint->messages.scheduler.timers);

	return MIN(MIN(peers_ns, tx_scheduler_ns), endpoint->messages.demux.pool.sweep_ns);
}

static void run_timers(struct udg_endpoint *endpoint)
{
	contact_run_timers(&endpoint->peers);
	tx_scheduler_run_timers(&endpoint->messages.scheduler);
	if (endpoint->context.now_ns >= endpoint->messages.demux.pool.sweep_ns)
		rx_memory_sweep(&endpoint->messages.demux.pool);
}

void endpoint_deliver_outcomes(struct udg_endpoint *endpoint)
{
	const struct udg_config *config = &endpoint->settings.config;
	struct udg_sent sent;

	while (tx_pool_next_outcome(&endpoint->messages.scheduler.pool, &sent))
		config->on_sent(endpoint, &sent, config->user);
}

static void deliver_events(struct udg_endpoint *endpoint)
{
	const struct udg_config *config = &endpoint->settings.config;

	for (struct queued_event *queued;
	     !endpoint->context.closing && (queued = event_take(&endpoint->context));) {
		const struct peer *peer =
			peer_table_get(&endpoint->peers.table, queued->event.peer);

		if (peer)
			queued->event.peer_user = peer->user;
		config->on_event(endpoint, &queued->event, config->user);
		free(queued);
	}
}

static bool has_news(const struct udg_endpoint *endpoint)
{
	return endpoint->context.writable_due || !list_is_empty(&endpoint->context.events) ||
	       !list_is_empty(&endpoint->messages.scheduler.pool.finished);
}

static void tell_application(struct udg_endpoint *endpoint)
{
	const struct udg_config *config = &endpoint->settings.config;

	deliver_events(endpoint);
	endpoint_deliver_outcomes(endpoint);
	if (!endpoint->context.writable_due || endpoint->context.closing)
		return;
	endpoint->context.writable_due = false;
	send_waiting(endpoint); /* what was accepted first gets its share of the room first */
	if (config->on_writable)
		config->on_writable(endpoint, config->user);
}

static uint64_t next_deadline_ns(const struct udg_endpoint *endpoint)
{
	const struct device *device = context_device(&endpoint->context);
	uint64_t deadline_ns = MIN(endpoint->watch.dog.due_ns, endpoint->recovery.deadline_ns);

	deadline_ns = MIN(deadline_ns, message_deadline_ns(endpoint));
	if (device)
		deadline_ns = MIN(deadline_ns, device->deadline_ns);
	if (endpoint->flush.wants_event)
		deadline_ns = MIN(deadline_ns, endpoint->flush.deadline_ns);
	return deadline_ns;
}

static struct poller_result take_turn(void *client, const struct poller_turn *turn)
{
	struct udg_endpoint *endpoint = client;
	struct context *context = &endpoint->context;
	struct poller_result result = { .finished = !*endpoint->is_ours };
	const uint64_t posted = endpoint->ring.posted;

	if (unlikely(result.finished))
		return result;
	endpoint->in_turn = true;
	context->now_ns = turn->now_ns;
	context->now_is_stale = false;

	if (unlikely(turn->ready & 1u << POLLER_SOURCE_JOBS))
		worker_collect(context->worker);
	if (likely(context->domain))
		poll_device(endpoint, context->domain->device, turn, &result);
	if (unlikely(recovery_is_due(&endpoint->recovery, &endpoint->ring)) && !context->closing)
		result.again |= recovery_run(endpoint);
	if (unlikely(turn->now_ns >= message_deadline_ns(endpoint)))
		run_timers(endpoint);
	if (has_news(endpoint)) {
		tell_application(endpoint);
		result.again = true;
	}
	send_waiting(endpoint);
	if (unlikely(flush_is_active(&endpoint->flush)) && !context->closing)
		result.again |= flush_run(endpoint);
	if (unlikely(!list_is_empty(&endpoint->peers.removed)))
		peers_free_removed(&endpoint->peers);
	watch_start(endpoint);

	/* What was posted may have completed already, and has yet to be armed for if it has not. */
	result.again |= endpoint->ring.posted != posted || has_news(endpoint) ||
			recovery_has_news(&endpoint->recovery, &endpoint->ring);
	result.deadline_ns = next_deadline_ns(endpoint);
	result.finished = context->closing;
	context->now_is_stale = true;
	endpoint->in_turn = false;
	return result;
}

static void arm(void *client)
{
	watch_arm(client);
}

static void finish(void *client)
{
	struct udg_endpoint *endpoint = client;

	if (endpoint->context.closing) {
		endpoint_destroy(endpoint);
		return;
	}
	/* A forked child has run the loop. Leave it, but keep the handle: it may yet be used. */
	poller_abandon(endpoint->poller);
	endpoint->poller = NULL;
}

struct poller_client endpoint_poller_client(struct udg_endpoint *endpoint)
{
	return (struct poller_client){
		.turn = take_turn, .arm = arm, .finish = finish, .context = endpoint
	};
}
