#include "tools/udperf/mesh/leader.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "tools/udperf/control/channel.h"
#include "tools/udperf/control/tcp.h"
#include "tools/udperf/measure/paths.h"
#include "tools/udperf/mesh/report.h"
#include "tools/udperf/support/console.h"
#include "tools/udperf/support/interrupt.h"
#include "tools/udperf/support/json.h"

#define SPARE_CONNECTIONS 16
#define NO_RANK UINT32_MAX
#define TURN_MS 20
#define HURRIED_PATIENCE (2 * SECOND)

enum stage {
	STAGE_JOIN,
	STAGE_CONNECT,
	STAGE_SEND,
	STAGE_REPORT
};

struct connection {
	struct channel channel;
	uint32_t rank; /* NO_RANK until it has made its offer */
	uint64_t heard_ns;
	bool stage_done;
	bool asked_to_stop;
};

struct leader {
	const struct options *options;
	struct mesh_results *results;
	int listener;
	enum stage stage;
	uint64_t next_heartbeat_ns;
	size_t capacity;
	struct connection *connections;
	struct pollfd *watched; /* one for each connection, then the listener */
};

struct leader *leader_create(const struct options *options, int listener,
			     struct mesh_results *results)
{
	const size_t capacity = (size_t)results->plan.ranks + SPARE_CONNECTIONS;
	struct leader *leader = calloc(1, sizeof(*leader));

	if (!leader)
		return NULL;
	leader->options = options;
	leader->results = results;
	leader->listener = listener;
	leader->connections = calloc(capacity, sizeof(*leader->connections));
	leader->watched = calloc(capacity + 1, sizeof(*leader->watched));
	if (!leader->connections || !leader->watched) {
		leader_destroy(leader);
		return NULL;
	}
	leader->capacity = capacity;
	for (size_t i = 0; i < capacity; i++)
		leader->connections[i] = (struct connection){ .channel.fd = -1, .rank = NO_RANK };
	return leader;
}

/* NULL unless the connection is that of a rank which is still in the test. */
static struct rank_result *running_rank(const struct leader *leader,
					const struct connection *connection)
{
	if (connection->rank == NO_RANK)
		return NULL;

	struct rank_result *result = &leader->results->ranks[connection->rank];
	return result->state == RANK_RUNNING ? result : NULL;
}

static void drop(struct leader *leader, struct connection *connection, enum rank_state state)
{
	struct rank_result *result = running_rank(leader, connection);

	if (result) {
		result->state = state;
		console_error("rank %u on %s %s", connection->rank, result->host,
			      state == RANK_DIED ? "has died" : "has stopped answering");
	}
	channel_close(&connection->channel);
}

static void broadcast(struct leader *leader, enum control_type type, json_t *body)
{
	for (size_t i = 0; i < leader->capacity; i++) {
		struct connection *connection = &leader->connections[i];
		struct udg_error ignored; /* the next read finds the connection broken */

		if (connection->channel.fd >= 0 && connection->rank != NO_RANK)
			channel_send(&connection->channel, type, json_incref(body), &ignored);
	}
	json_decref(body);
}

static void stop_early(struct leader *leader)
{
	if (!leader->results->interrupted)
		broadcast(leader, CONTROL_STOP, NULL);
	leader->results->interrupted = true;
}

/* ---- Listening -------------------------------------------------------------------------- */

/* How firmly a connection holds its place. There are more places than ranks. */
static uint64_t claim(const struct connection *connection)
{
	if (connection->rank != NO_RANK)
		return UINT64_MAX;
	return connection->channel.fd >= 0 ? connection->heard_ns : 0;
}

/* Takes the place of the longest-silent stranger if need be, so that none can keep a rank out. */
static void accept_connection(struct leader *leader, int fd)
{
	struct connection *place = leader->connections;

	for (size_t i = 1; i < leader->capacity; i++) {
		if (claim(&leader->connections[i]) < claim(place))
			place = &leader->connections[i];
	}
	channel_close(&place->channel);
	*place = (struct connection){ .channel.fd = fd,
				      .rank = NO_RANK,
				      .heard_ns = monotonic_ns() };
}

static bool check_offer(const struct leader *leader, const json_t *offer, struct udg_error *error)
{
	const uint32_t ranks = leader->results->plan.ranks;
	const uint64_t rank = get_count(offer, "rank");

	if (get_count(offer, "ranks") != ranks || rank >= ranks)
		return fail(error,
			    "this is a mesh of %u ranks. Give every rank the same hosts file",
			    ranks);
	if (leader->results->ranks[rank].state != RANK_MISSING)
		return fail(error, "rank %u has joined already. Give each process its own --rank",
			    (unsigned)rank);
	if (leader->stage != STAGE_JOIN)
		return fail(error, "the test has begun. Start the ranks together, or raise --wait");
	return true;
}

static void greet(struct leader *leader, struct connection *connection,
		  const struct control_message *message)
{
	struct udg_error error = { "this port belongs to `udperf mesh`" };

	if (message->type != CONTROL_OFFER || !check_offer(leader, message->body, &error)) {
		channel_send_error(&connection->channel, error.message);
		channel_close(&connection->channel);
		return;
	}
	connection->rank = (uint32_t)get_count(message->body, "rank");
	connection->stage_done = true;
	results_add_offer(leader->results, connection->rank, message->body);
}

static void take_message(struct leader *leader, struct connection *connection,
			 const struct control_message *message)
{
	struct rank_result *result = running_rank(leader, connection);

	connection->heard_ns = monotonic_ns();
	if (connection->rank == NO_RANK)
		greet(leader, connection, message);
	if (!result)
		return;
	if (message->type == CONTROL_STAGE) {
		connection->stage_done = true;
		if (json_object_get(message->body, "backend"))
			result->first_backends = backends_named(get_text(message->body, "backend"));
	} else if (message->type == CONTROL_RESULT) {
		results_add_accounts(leader->results, connection->rank, message->body);
	} else if (message->type == CONTROL_STOP) {
		connection->asked_to_stop = true;
		stop_early(leader);
	} else if (message->type == CONTROL_ERROR) {
		result->state = RANK_FAILED;
		(void)fail(&result->error, "%s", get_text(message->body, "message"));
	}
}

static void read_connection(struct leader *leader, struct connection *connection)
{
	enum channel_status status = CHANNEL_MESSAGE;
	struct control_message message;
	struct udg_error ignored;

	while (connection->channel.fd >= 0 &&
	       (status = channel_read(&connection->channel, &message, &ignored)) ==
		       CHANNEL_MESSAGE) {
		take_message(leader, connection, &message);
		json_decref(message.body);
	}
	if (status == CHANNEL_BROKEN)
		drop(leader, connection, RANK_DIED);
}

static void take_turn(struct leader *leader)
{
	const uint64_t now_ns = monotonic_ns();
	const uint64_t patience_ns = smaller(
		leader->options->wait_ns, leader->results->interrupted ? HURRIED_PATIENCE : NEVER);
	int fd;

	if (interrupted())
		stop_early(leader);
	if (now_ns >= leader->next_heartbeat_ns) {
		broadcast(leader, CONTROL_PROGRESS, NULL);
		leader->next_heartbeat_ns = now_ns + HEARTBEAT_INTERVAL;
	}

	for (size_t i = 0; i < leader->capacity; i++)
		leader->watched[i] =
			(struct pollfd){ leader->connections[i].channel.fd, POLLIN, 0 };
	leader->watched[leader->capacity] = (struct pollfd){ leader->listener, POLLIN, 0 };
	if (poll(leader->watched, leader->capacity + 1, TURN_MS) < 0)
		return;

	for (size_t i = 0; i < leader->capacity; i++) {
		struct connection *connection = &leader->connections[i];

		if (leader->watched[i].revents)
			read_connection(leader, connection);
		else if (running_rank(leader, connection) &&
			 excess(now_ns, connection->heard_ns) > patience_ns)
			drop(leader, connection, RANK_SILENT);
	}
	while (leader->watched[leader->capacity].revents &&
	       (fd = tcp_accept(leader->listener)) >= 0)
		accept_connection(leader, fd);
}

/* ---- The stages ------------------------------------------------------------------------- */

static bool stage_is_done(const struct leader *leader)
{
	for (size_t i = 0; i < leader->capacity; i++) {
		const struct connection *connection = &leader->connections[i];

		if (running_rank(leader, connection) && !connection->stage_done)
			return false;
	}
	return true;
}

static void run_stage(struct leader *leader, enum stage stage, enum control_type type, json_t *body)
{
	leader->stage = stage;
	for (size_t i = 0; i < leader->capacity; i++)
		leader->connections[i].stage_done = false;
	broadcast(leader, type, body);
	while (!stage_is_done(leader))
		take_turn(leader);
}

static json_t *describe_plan(const struct mesh_results *results)
{
	json_t *plan = plan_to_json(&results->plan);
	json_t *peers = json_array();

	for (uint32_t rank = 0; rank < results->plan.ranks; rank++) {
		const struct rank_result *result = &results->ranks[rank];
		json_t *peer = result->state == RANK_RUNNING ? json_object() : json_null();

		put_text(peer, "host", result->data_host);
		put_text(peer, "udp_host", result->udp_host);
		put_count(peer, "port", result->data_port);
		json_array_append_new(peers, peer);
	}
	json_object_set_new(plan, "peers", peers);
	return plan;
}

/* Ctrl-C reaches rank 0 too. A signal that did not was meant to end that one rank. */
static void note_ended_ranks(struct leader *leader)
{
	for (size_t i = 0; i < leader->capacity && !interrupted(); i++) {
		const struct connection *connection = &leader->connections[i];

		if (!connection->asked_to_stop)
			continue;

		struct rank_result *result = &leader->results->ranks[connection->rank];
		result->state = RANK_FAILED;
		(void)fail(&result->error, "a signal told it to end, which ended the test");
	}
}

void leader_run(struct leader *leader)
{
	const uint64_t join_deadline_ns = monotonic_ns() + leader->options->wait_ns;
	struct mesh_results *results = leader->results;

	while (results_count(results, RANK_MISSING) > 0 && !results->interrupted &&
	       monotonic_ns() < join_deadline_ns)
		take_turn(leader);
	run_stage(leader, STAGE_CONNECT, CONTROL_PLAN, describe_plan(results));
	if (results_count(results, RANK_RUNNING) > 1)
		report_announce(results, leader->options);
	run_stage(leader, STAGE_SEND, CONTROL_STAGE, NULL);
	run_stage(leader, STAGE_REPORT, CONTROL_STAGE, NULL);
	note_ended_ranks(leader);
}

void leader_destroy(struct leader *leader)
{
	if (!leader)
		return;
	broadcast(leader, CONTROL_BYE, NULL);
	for (size_t i = 0; i < leader->capacity; i++)
		channel_close(&leader->connections[i].channel);
	free(leader->connections);
	free(leader->watched);
	free(leader);
}
