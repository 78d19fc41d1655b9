#include "tools/udperf/mesh/rank.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/udperf/cli/address.h"
#include "tools/udperf/cli/config.h"
#include "tools/udperf/commands.h"
#include "tools/udperf/control/channel.h"
#include "tools/udperf/control/tcp.h"
#include "tools/udperf/measure/event_log.h"
#include "tools/udperf/measure/paths.h"
#include "tools/udperf/mesh/leader.h"
#include "tools/udperf/mesh/own_address.h"
#include "tools/udperf/mesh/traffic.h"
#include "tools/udperf/support/console.h"
#include "tools/udperf/support/interrupt.h"
#include "tools/udperf/support/json.h"

#define CONTROL_INTERVAL_MS 10
#define QUIET_TIME (100 * MILLISECOND) /* with no arrival, after which the rest is lost */
#define SETTLE_TIME_MAX (2 * SECOND)
/* mpirun follows SIGTERM with SIGKILL after a second, and the report must be out by then. */
#define HURRIED_TIME_MAX (200 * MILLISECOND)

struct rank {
	const struct options *options;
	const struct seat *seat;
	struct udg_endpoint *endpoint;
	struct traffic traffic;
	struct event_log log;
	bool has_rdma;
	bool sending;
	bool flushed;

	struct channel channel;
	uint64_t now_ns; /* as of the start of the latest turn */
	uint64_t heard_ns;
	uint64_t next_control_ns;
	uint64_t next_heartbeat_ns;
	json_t *plan;
	bool may_proceed;
	bool stopping;
	bool dismissed;
	struct udg_error error;
};

/* ---- Control ---------------------------------------------------------------------------- */

static bool leader_lost(struct rank *rank, const char *how)
{
	channel_close(&rank->channel);
	return fail(&rank->error, "rank 0 on %s is gone, so there is no report: %s",
		    rank->seat->leader_host, how);
}

static bool tell_leader(struct rank *rank, enum control_type type, json_t *body)
{
	struct udg_error reason;

	return channel_send(&rank->channel, type, body, &reason) ||
	       leader_lost(rank, reason.message);
}

static bool take_message(struct rank *rank, const struct control_message *message)
{
	rank->heard_ns = monotonic_ns();
	if (message->type == CONTROL_ERROR)
		return fail(&rank->error, "rank 0 left this rank out: %s",
			    get_text(message->body, "message"));
	if (message->type == CONTROL_PLAN && !rank->plan)
		rank->plan = json_incref(message->body);
	rank->may_proceed |= message->type == CONTROL_PLAN || message->type == CONTROL_STAGE;
	rank->stopping |= message->type == CONTROL_STOP;
	rank->dismissed |= message->type == CONTROL_BYE;
	return true;
}

static bool read_control(struct rank *rank)
{
	const uint64_t now_ns = monotonic_ns();
	struct control_message message;
	struct udg_error reason;

	while (!rank->dismissed) {
		const enum channel_status status = channel_read(&rank->channel, &message, &reason);

		if (status == CHANNEL_BROKEN)
			return leader_lost(rank, reason.message);
		if (status == CHANNEL_QUIET)
			return excess(now_ns, rank->heard_ns) < rank->options->wait_ns ||
			       leader_lost(rank, "it has stopped answering");

		const bool taken = take_message(rank, &message);
		json_decref(message.body);
		if (!taken)
			return false;
	}
	return true;
}

static bool serve_control(struct rank *rank)
{
	rank->next_control_ns = rank->now_ns + CONTROL_INTERVAL_MS * MILLISECOND;
	if (!read_control(rank))
		return false;
	if (interrupted() && !rank->stopping) {
		rank->stopping = true;
		return tell_leader(rank, CONTROL_STOP, NULL);
	}
	if (rank->now_ns < rank->next_heartbeat_ns)
		return true;
	rank->next_heartbeat_ns = rank->now_ns + HEARTBEAT_INTERVAL;
	return tell_leader(rank, CONTROL_PROGRESS, NULL);
}

/* Does all that is due, and sleeps if that was nothing. Every wait is a loop around this. */
static bool take_turn(struct rank *rank)
{
	int sleep_ms = CONTROL_INTERVAL_MS;

	rank->now_ns = monotonic_ns();
	if (rank->now_ns >= rank->next_control_ns && !serve_control(rank))
		return false;
	if (rank->sending)
		sleep_ms = traffic_pump(&rank->traffic, rank->now_ns, &rank->error);
	if (sleep_ms < 0)
		return false;
	udg_process(rank->endpoint,
		    sleep_ms < CONTROL_INTERVAL_MS ? sleep_ms : CONTROL_INTERVAL_MS);
	return true;
}

/* Tells the leader that a stage is done, and waits until every rank has. */
static bool finish_stage(struct rank *rank, enum control_type type, json_t *body)
{
	bool alive = tell_leader(rank, type, body);

	while (alive && !rank->may_proceed)
		alive = take_turn(rank);
	rank->may_proceed = false;
	return alive;
}

/* A launcher ends the whole job when one rank exits with an error, so none leaves early. */
static void await_dismissal(struct rank *rank)
{
	struct control_message message;
	struct udg_error ignored;

	while (!rank->dismissed && rank->channel.fd >= 0 &&
	       channel_wait(&rank->channel, monotonic_ns() + rank->options->wait_ns, &message,
			    &ignored) == CHANNEL_MESSAGE) {
		rank->dismissed = message.type == CONTROL_BYE;
		json_decref(message.body);
	}
}

/* ---- The endpoint ----------------------------------------------------------------------- */

static void on_receive_burst(struct udg_endpoint *endpoint, const struct udg_incoming *messages,
			     size_t count, void *user)
{
	struct rank *rank = user;

	(void)endpoint;
	for (size_t i = 0; i < count; i++)
		traffic_receive(&rank->traffic, &messages[i]);
}

static void on_event(struct udg_endpoint *endpoint, const struct udg_event *event, void *user)
{
	struct rank *rank = user;

	event_log_record(&rank->log, endpoint, event);
	if (event->type == UDG_EVENT_PATH_CHANGED)
		event_log_move(&rank->log, endpoint, event);
	if (event->type == UDG_EVENT_PATH_CHANGED || event->type == UDG_EVENT_PEER_READY)
		traffic_note_path(&rank->traffic, event->peer, event->backend);
	rank->flushed |= event->type == UDG_EVENT_FLUSHED;
}

static void on_log(enum udg_log_level level, const char *component, const char *line, void *user)
{
	const struct rank *rank = user;

	/* The report says once what every rank would say here as it opens. */
	if (level <= UDG_LOG_WARN || rank->options->log || getenv("UDGRAM_LOG"))
		console_line(stderr, TONE_PLAIN, "rank %u: %s: %s", rank->seat->rank, component,
			     line);
}

static bool open_endpoint(struct rank *rank, json_t *offer)
{
	const struct options *options = rank->options;
	struct udg_config config = config_from_options(options);
	struct udg_info info = { .size = sizeof(info) };
	struct own_address address;
	char bound[HOST_CAPACITY];
	uint64_t port;

	own_address_choose(&address, options, rank->seat, rank->channel.fd);
	config.bind = address.bind;
	config.user = rank;
	config.on_receive_burst = on_receive_burst;
	config.on_event = on_event;
	config.on_log = on_log;
	if (options->fault_rank != UNSET && options->fault_rank != rank->seat->rank)
		config.fault = NULL;
	if (udg_open(&config, &rank->endpoint, &rank->error) < 0)
		return false;

	udg_info_get(rank->endpoint, &info);
	rank->has_rdma = info.backend == UDG_BACKEND_VERBS;
	/* A list of rails need not include the address of the control connection. */
	if (options->rails && parse_host(info.address, bound, &port) && !host_is_wildcard(bound))
		memcpy(address.offer, bound, sizeof(address.offer));
	put_text(offer, "data_host", address.offer);
	put_text(offer, "udp_host", address.udp_offer);
	put_count(offer, "data_port", info.port);
	put_text(offer, "backend", udg_backend_name(info.backend));
	put_text(offer, "device", info.device);
	put_count(offer, "rx_depth", info.rx_depth);
	put_count(offer, "max_datagram_size", info.max_datagram_size);
	return true;
}

/* ---- The stages ------------------------------------------------------------------------- */

static bool join(struct rank *rank)
{
	const struct seat *seat = rank->seat;
	char host[HOST_CAPACITY] = "";
	struct udg_error reason;

	rank->channel.fd = tcp_connect(seat->leader_host, seat->leader_port,
				       monotonic_ns() + rank->options->wait_ns, &reason);
	if (rank->channel.fd < 0)
		return fail(&rank->error, "rank 0 never answered, so there is no report: %s",
			    reason.message);

	json_t *offer = json_object();
	gethostname(host, sizeof(host) - 1);
	put_text(offer, "host", host);
	put_count(offer, "rank", seat->rank);
	put_count(offer, "ranks", seat->ranks);
	if (!open_endpoint(rank, offer)) {
		put_text(offer, "error", rank->error.message);
		channel_send(&rank->channel, CONTROL_OFFER, offer, &reason);
		return false;
	}
	rank->heard_ns = monotonic_ns();
	return finish_stage(rank, CONTROL_OFFER, offer);
}

static bool connect_peers(struct rank *rank)
{
	char leader_host[HOST_CAPACITY];
	struct mesh_plan plan;

	if (!plan_from_json(&plan, rank->plan, rank->seat->ranks))
		return fail(&rank->error,
			    "rank 0 sent no usable plan. Run one udperf version on all");
	if (!traffic_init(&rank->traffic, rank->endpoint, &plan, rank->seat->rank,
			  rank->options->wait_ns))
		return fail(&rank->error, "out of memory");

	tcp_remote_host(rank->channel.fd, leader_host);
	for (uint32_t other = 0; other < plan.ranks; other++) {
		const json_t *peer = json_array_get(json_object_get(rank->plan, "peers"), other);
		const bool by_udp = !rank->has_rdma && get_text(peer, "udp_host")[0];
		const char *host = get_text(peer, by_udp ? "udp_host" : "host");
		char address[HOST_CAPACITY + 8];

		join_host(address, sizeof(address), host[0] ? host : leader_host,
			  get_count(peer, "port"));
		if (json_is_object(peer) &&
		    !traffic_connect(&rank->traffic, other, address, &rank->error))
			return false;
	}
	/* The library gives up on a peer in its own time; what is sent to it then shows as lost. */
	while (!rank->stopping && traffic_is_connecting(&rank->traffic)) {
		if (!take_turn(rank))
			return false;
	}
	return finish_stage(
		rank, CONTROL_STAGE,
		json_pack("{ss}", "backend", backends_name(traffic_backends(&rank->traffic))));
}

static bool send_messages(struct rank *rank)
{
	const uint64_t flush_ns = 4 * config_stall_timeout_ns(rank->options) + SECOND;

	rank->sending = true;
	traffic_start(&rank->traffic, monotonic_ns());
	while (!rank->stopping && rank->traffic.open_links > 0) {
		if (!take_turn(rank))
			return false;
	}

	const uint64_t end_ns = monotonic_ns();
	traffic_stop(&rank->traffic, end_ns);
	udg_flush_start(rank->endpoint, (int)(flush_ns / MILLISECOND));
	while (!rank->flushed && !(rank->stopping && rank->now_ns > end_ns + HURRIED_TIME_MAX)) {
		if (!take_turn(rank))
			return false;
	}
	return finish_stage(rank, CONTROL_STAGE, NULL);
}

static bool await_stragglers(struct rank *rank)
{
	uint64_t arrival_ns = monotonic_ns();
	const uint64_t deadline_ns =
		arrival_ns + (rank->stopping ? HURRIED_TIME_MAX : SETTLE_TIME_MAX);

	do {
		const uint64_t arrivals = rank->traffic.arrivals;

		if (!take_turn(rank))
			return false;
		if (rank->traffic.arrivals != arrivals)
			arrival_ns = monotonic_ns();
	} while (rank->now_ns < smaller(arrival_ns + QUIET_TIME, deadline_ns));
	return true;
}

static enum udg_cause first_cause(const struct event_log *log)
{
	for (size_t i = 0; i < smaller(log->count, EVENT_LOG_MAX); i++) {
		if (log->incidents[i].cause != UDG_CAUSE_LOST_WAKEUP)
			return log->incidents[i].cause;
	}
	return UDG_CAUSE_NONE;
}

static bool send_accounts(struct rank *rank)
{
	struct udg_stats stats = { .size = sizeof(stats) };
	json_t *accounts = json_object();
	json_t *events = json_array();
	json_t *flight_records = json_array();
	json_t *moves = json_array();
	char side[32];

	udg_stats_get(rank->endpoint, &stats);
	put_count(accounts, "stalls", stats.stalls);
	put_count(accounts, "faults", stats.recoveries + rank->log.open);
	put_count(accounts, "recoveries", stats.recoveries);
	put_text(accounts, "first_cause", udg_cause_name(first_cause(&rank->log)));
	string_format(side, sizeof(side), "rank %u", rank->seat->rank);
	event_log_export(&rank->log, side, rank->traffic.start_ns, events, flight_records, moves);
	json_object_set_new(accounts, "moves", moves);
	json_object_set_new(accounts, "events", events);
	json_object_set_new(accounts, "flight_records", flight_records);
	json_object_set_new(accounts, "links", traffic_accounts(&rank->traffic));
	return tell_leader(rank, CONTROL_RESULT, accounts);
}

int rank_run(const struct options *options, const struct seat *seat)
{
	struct rank rank = { .options = options, .seat = seat, .channel.fd = -1 };
	const bool ran = join(&rank) && connect_peers(&rank) && send_messages(&rank) &&
			 await_stragglers(&rank) && send_accounts(&rank);

	if (!ran && rank.channel.fd >= 0)
		channel_send_error(&rank.channel, rank.error.message);
	if (!ran && (!seat->beside_leader || rank.channel.fd < 0))
		console_error("rank %u: %s", seat->rank, rank.error.message);
	await_dismissal(&rank);

	udg_close(rank.endpoint);
	channel_close(&rank.channel);
	traffic_free(&rank.traffic);
	event_log_clear(&rank.log);
	json_decref(rank.plan);
	return ran ? STATUS_RAN : STATUS_FAILED;
}
