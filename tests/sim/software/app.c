#include "tests/sim/software/app.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "tests/sim/software/monitor.h"

#define GROUP_NUMBER 1
#define BURST_MAX 12u
#define PARTS 2u

/* A message on its way into the library. */
struct offer {
	struct message *message;
	uint8_t *bytes;
	struct iovec parts[PARTS];
};

static struct contact *contact_for(const struct app *app, udg_peer_id peer)
{
	list_for_each(node, &app->contacts) {
		struct contact *contact = container_of(node, struct contact, node);

		if (contact->flow.peer == peer)
			return contact;
	}
	return NULL;
}

static struct contact *add_contact(struct app *app, udg_peer_id peer, struct node *target)
{
	struct contact *contact = contact_for(app, peer);

	if (contact) {
		REQUIRE(contact->flow.target == target, "machine %u has one id for two peers",
			app->process->node->machine.index);
		return contact;
	}
	contact = world_alloc(sizeof(*contact));
	contact->flow = (struct flow){
		.sender = app->process,
		.peer = peer,
		.target = target,
		.since_ns = world.now_ns,
	};
	list_append(&app->contacts, &contact->node);
	return contact;
}

static struct flow *named_flow(const struct app *app, const struct node *target)
{
	list_for_each(node, &app->contacts) {
		struct contact *contact = container_of(node, struct contact, node);

		if (contact->named && contact->flow.target == target && !contact->flow.removed)
			return &contact->flow;
	}
	return NULL;
}

static struct flow *name(struct app *app, struct node *target, bool hear_self)
{
	struct process *process = app->process;
	const union netaddr address = target ? machine_name(&target->machine, SERVICE_PORT)
					     : fabric_group_name(GROUP_NUMBER);
	const struct netaddr_text text = netaddr_text(&address);
	struct contact *contact;
	udg_peer_id peer;
	int result;

	if (target)
		result = udg_peer_add(process->endpoint, text.text, &peer);
	else
		result = udg_group_join(process->endpoint, text.text,
					hear_self ? UDG_GROUP_HEAR_SELF : 0, &peer);
	REQUIRE(result == 0, "machine %u cannot name %s: %s", process->node->machine.index,
		text.text, udg_last_error(process->endpoint));
	TRACE(&process->node->machine, "NAME %s as peer %#llx", text.text,
	      (unsigned long long)peer);
	contact = add_contact(app, peer, target);
	REQUIRE(!contact->flow.removed, "machine %u used a peer's id again",
		process->node->machine.index);
	contact->named = true;
	contact->flow.hears_self = hear_self;
	process_acted(process);
	return &contact->flow;
}

struct flow *app_name(struct app *app, struct node *target)
{
	struct flow *flow = named_flow(app, target);

	return flow ? flow : name(app, target, false);
}

struct flow *app_join(struct app *app, bool hear_self)
{
	struct flow *flow = named_flow(app, NULL);

	return flow ? flow : name(app, NULL, hear_self);
}

/* A peer can have several ids, and they all go stale together. */
static void forget(const struct flow *flow)
{
	const struct process *process = flow->sender;

	process->node->forgot_ns = world.now_ns;
	list_for_each(node, &process->app->contacts) {
		struct contact *contact = container_of(node, struct contact, node);
		struct udg_peer_info info = { .size = sizeof(info) };

		if (contact->flow.target == flow->target &&
		    udg_peer_info_get(process->endpoint, contact->flow.peer, &info) == -ENOENT) {
			contact->flow.removed = true;
			contact->backlog.count = 0;
		}
	}
	REQUIRE(flow->removed, "machine %u still knows a peer that has gone",
		process->node->machine.index);
}

void app_remove(struct flow *flow)
{
	struct process *process = flow->sender;
	const int result = flow->target ? udg_peer_remove(process->endpoint, flow->peer)
					: udg_group_leave(process->endpoint, flow->peer);

	TRACE(&process->node->machine, "REMOVE peer %#llx", (unsigned long long)flow->peer);
	REQUIRE(result == (flow->removed ? -ENOENT : 0), "machine %u removed a peer with result %d",
		process->node->machine.index, result);
	forget(flow);
	process_acted(process);
}

static struct udg_outgoing prepare(struct contact *contact, struct offer *offer)
{
	const struct batch *batch = &contact->backlog;
	struct process *process = contact->flow.sender;
	const uint32_t length = batch->length + random_in(0, batch->spread);
	struct message *message = ledger_add(&contact->flow, length, batch->flags);
	struct udg_outgoing outgoing = {
		.peer = contact->flow.peer,
		.length = length,
		.flags = batch->flags,
		.cookie = message,
	};

	if (batch->flags & UDG_SEND_ZERO_COPY)
		message->loan = loans_take(&process->app->loans, process->endpoint, length);
	*offer = (struct offer){ message,
				 message->loan ? message->loan : malloc(length),
				 { { 0 } } };
	REQUIRE(offer->bytes, "out of memory");
	message_write(message, offer->bytes);
	outgoing.data = offer->bytes;
	if (batch->in_parts) {
		const uint32_t first = random_in(0, length);
		const uint32_t second = random_in(first, length);

		offer->parts[0] = (struct iovec){ offer->bytes + first, second - first };
		offer->parts[1] = (struct iovec){ offer->bytes + second, length - second };
		outgoing.length = first;
		outgoing.iov = offer->parts;
		outgoing.iov_count = PARTS;
	}
	return outgoing;
}

/* Whatever the library has no more right to is spoiled at once. */
static void conclude(struct app *app, struct offer *offer, bool accepted)
{
	struct message *message = offer->message;

	explicit_bzero(offer->parts, sizeof(offer->parts));
	if (accepted)
		ledger_accept(message);
	else
		ledger_refuse(message);
	if (!accepted || !message->loan)
		loans_return(&app->loans, offer->bytes, message->length);
	app->accepted += accepted;
}

static void check_refusal(struct contact *contact, const struct message *message, int error)
{
	const struct flow *flow = &contact->flow;
	const struct process *process = flow->sender;
	const uint32_t limit =
		MIN(process->info.max_message_size,
		    flow->target ? flow->target->config.max_message_size : UINT32_MAX);

	if (error == -EAGAIN) {
		process->app->blocked = true;
		return;
	}
	REQUIRE((error == -EMSGSIZE && message->length > limit) ||
			(error == -ENOENT && flow->removed) ||
			expected_forgery == FORGERY_IMPERSONATION,
		"machine %u refused a send with %d: %s", process->node->machine.index, error,
		udg_last_error(process->endpoint));
	contact->backlog.count--;
}

/* Offers the next of the backlog in one call. Returns false if the endpoint has no room. */
static bool send_some(struct contact *contact)
{
	struct process *process = contact->flow.sender;
	const uint32_t wanted = contact->backlog.in_bursts ? random_in(1, BURST_MAX) : 1;
	const uint32_t count = MIN(wanted, contact->backlog.count);
	struct udg_outgoing outgoing[BURST_MAX];
	struct offer offers[BURST_MAX] = { 0 };
	int result;

	for (uint32_t i = 0; i < count; i++)
		outgoing[i] = prepare(contact, &offers[i]);
	if (contact->backlog.in_bursts) {
		result = udg_send_burst(process->endpoint, outgoing, count);
	} else {
		result = udg_send_message(process->endpoint, outgoing);
		result = result < 0 ? result : 1;
	}
	for (uint32_t i = 0; i < count; i++)
		conclude(process->app, &offers[i], (int)i < result);
	if (result < 0)
		check_refusal(contact, offers[0].message, result);
	else
		contact->backlog.count -= (uint32_t)result;
	return result != -EAGAIN;
}

static void send_backlog(struct contact *contact)
{
	while (contact->backlog.count > 0 && send_some(contact))
		;
}

void app_send(struct flow *flow, struct batch batch)
{
	struct contact *contact = container_of(flow, struct contact, flow);

	contact->backlog = batch;
	send_backlog(contact);
	process_acted(flow->sender);
}

void app_flush(struct app *app, int timeout_ms)
{
	if (app->flushing)
		return;
	REQUIRE(udg_flush_start(app->process->endpoint, timeout_ms) == 0, "a flush was refused");
	app->flushing = true;
	process_acted(app->process);
}

void app_release_holds(struct app *app)
{
	while (app->hold_count > 0) {
		const struct hold *hold = &app->holds[--app->hold_count];

		REQUIRE(message_is_intact(hold->message, hold->data),
			"message %u changed while it was held", hold->message->id);
		REQUIRE(udg_buffer_release(app->process->endpoint, hold->buffer) == 0,
			"a held buffer was not taken back");
	}
	process_acted(app->process);
}

static bool by_habit(const struct process *process, uint32_t per_thousand)
{
	return per_thousand && !process->closing && random_in(1, 1000) <= per_thousand;
}

/* What any callback may do. */
static void misbehave(struct process *process, udg_peer_id peer)
{
	const struct habits *habits = &process->node->habits;
	struct contact *contact = contact_for(process->app, peer);

	if (contact && by_habit(process, habits->reply) && contact->backlog.count == 0)
		app_send(
			&contact->flow,
			(struct batch){
				.count = 1,
				.length = MESSAGE_MIN,
				.spread = 300,
				.flags = contact->flow.target && chance(50) ? UDG_SEND_RELIABLE : 0,
			});
	if (contact && by_habit(process, habits->remove))
		app_remove(&contact->flow);
	if (by_habit(process, habits->doze))
		process_doze(process,
			     random_scale(NS_PER_MS, 4 * process->node->machine.stall_timeout_ns));
	if (by_habit(process, habits->close))
		process_close(process);
}

static void require_callback_allowed(const struct process *process)
{
	REQUIRE((process->in_turn || process->closing) && world.thread != THREAD_HELPER &&
			!process->monitor->counts[UDG_EVENT_CLOSED],
		"machine %u ran a callback when it must not", process->node->machine.index);
}

/* Only a message that came in fragments lies in the receive pool. */
static bool pool_is_short(const struct app *app, const struct udg_incoming *incoming)
{
	return incoming->length > DEVICE_MTU_MIN / 2 &&
	       strstr(udg_last_error(app->process->endpoint), "receive pool");
}

static void hold(struct app *app, const struct message *message,
		 const struct udg_incoming *incoming)
{
	int result;

	if (app->hold_count == APP_HOLDS_MAX)
		app_release_holds(app);
	result = udg_buffer_hold(app->process->endpoint, incoming->buffer);
	REQUIRE(result == 0 ||
			(result == -ENOBUFS && (app->hold_count >= app->process->info.max_held ||
						pool_is_short(app, incoming))),
		"a hold was refused with %d", result);
	if (result == 0)
		app->holds[app->hold_count++] =
			(struct hold){ message, incoming->data, incoming->buffer };
}

/* Reads all of it, for the sanitizers' sake. */
static void look_at_forgery(const struct process *process, const struct udg_incoming *incoming)
{
	REQUIRE(incoming->length <= MAX(process->info.max_message_size, process->info.mtu),
		"machine %u received a message longer than it allows",
		process->node->machine.index);
	for (size_t i = 0; i < incoming->length; i++)
		(void)((const volatile uint8_t *)incoming->data)[i];
}

static void on_receive(struct udg_endpoint *endpoint, const struct udg_incoming *incoming,
		       void *user)
{
	struct process *process = user;
	const struct message *message = ledger_delivery(process, incoming);

	(void)endpoint;
	require_callback_allowed(process);
	process->app->received++;
	if (!message) {
		look_at_forgery(process, incoming);
		return;
	}
	add_contact(process->app, incoming->peer, message->flow->sender->node);
	if (by_habit(process, process->node->habits.hold))
		hold(process->app, message, incoming);
	misbehave(process, incoming->peer);
}

static void on_receive_burst(struct udg_endpoint *endpoint, const struct udg_incoming *messages,
			     size_t count, void *user)
{
	for (size_t i = 0; i < count; i++)
		on_receive(endpoint, &messages[i], user);
}

static void on_sent(struct udg_endpoint *endpoint, const struct udg_sent *sent, void *user)
{
	struct process *process = user;
	const struct message *message = sent->cookie;

	(void)endpoint;
	require_callback_allowed(process);
	ledger_outcome(process, sent);
	process->app->outcomes[sent->outcome]++;
	if (message->loan)
		loans_return(&process->app->loans, message->loan, message->length);
	misbehave(process, sent->peer);
}

static void on_writable(struct udg_endpoint *endpoint, void *user)
{
	struct process *process = user;

	(void)endpoint;
	require_callback_allowed(process);
	TRACE(&process->node->machine, "WRITABLE");
	process->app->blocked = false;
	list_for_each(node, &process->app->contacts)
		if (!process->closing)
			send_backlog(container_of(node, struct contact, node));
	misbehave(process, 0);
}

/* Whether the endpoint's accounts are balanced. If they are, they must match the application's. */
static bool all_have_outcomes(const struct app *app)
{
	const struct udg_stats stats = process_stats(app->process);
	const uint64_t counted[] = { stats.tx_ok, stats.tx_unknown, stats.tx_failed };
	const uint32_t machine = app->process->node->machine.index;

	REQUIRE(stats.tx_messages == app->accepted, "machine %u miscounts its sends", machine);
	if (stats.tx_ok + stats.tx_unknown + stats.tx_failed != stats.tx_messages)
		return false;
	return !app->process->config.on_sent || !memcmp(counted, app->outcomes, sizeof(counted));
}

static void check_peer_event(struct contact *contact, const struct udg_event *event)
{
	struct flow *flow = &contact->flow;
	const struct process *process = flow->sender;
	const struct node *peer = flow->target ? flow->target : process->node;
	bool earned = true;

	if (event->type == UDG_EVENT_PEER_SILENT || event->type == UDG_EVENT_PEER_UNREACHABLE)
		earned = monitor_excuses_silence(process, peer);
	else if (event->type == UDG_EVENT_PEER_RESTARTED)
		earned = peer->forgot_ns != 0;
	else if (event->type == UDG_EVENT_PEER_EVICTED)
		earned = !contact->named;
	REQUIRE(earned || expected_forgery == FORGERY_IMPERSONATION,
		"machine %u wrongly says of machine %u: %s", process->node->machine.index,
		peer->machine.index, event->message);
	if (event->type == UDG_EVENT_PEER_EVICTED)
		forget(flow);
}

static void on_event(struct udg_endpoint *endpoint, const struct udg_event *event, void *user)
{
	struct process *process = user;
	struct app *app = process->app;
	struct contact *contact = contact_for(app, event->peer);

	(void)endpoint;
	require_callback_allowed(process);
	monitor_event(process, event);
	if (contact)
		check_peer_event(contact, event);
	if (event->type == UDG_EVENT_FLUSHED) {
		REQUIRE(app->flushing, "a flush ended that had not begun");
		app->flushing = false;
	}
	if (event->type == UDG_EVENT_CLOSED)
		REQUIRE(all_have_outcomes(app), "machine %u closed with its accounts unbalanced",
			process->node->machine.index);
	misbehave(process, event->peer);
}

struct app *app_start(struct node *node)
{
	struct udg_config config = node->config;
	struct process *process;
	struct app *app;

	config.on_receive = node->receives_bursts ? NULL : on_receive;
	config.on_receive_burst = node->receives_bursts ? on_receive_burst : NULL;
	config.on_sent = node->wants_outcomes ? on_sent : NULL;
	config.on_writable = on_writable;
	config.on_event = on_event;
	process = process_open(node, &config);
	if (!process)
		return NULL;
	app = world_alloc(sizeof(*app));
	app->process = process;
	list_init(&app->contacts);
	process->app = app;
	return app;
}

bool app_is_settled(const struct app *app)
{
	return !app->blocked && !app->flushing && !app->process->monitor->in_incident &&
	       all_have_outcomes(app);
}
