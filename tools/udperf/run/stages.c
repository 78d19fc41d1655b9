#include "tools/udperf/run/stages.h"

#include "tools/udperf/cli/config.h"
#include "tools/udperf/measure/paths.h"
#include "tools/udperf/run/worker.h"
#include "tools/udperf/support/json.h"

#define FLUSH_PATIENCE (3 * SECOND)
#define FLUSH_PATIENCE_RELIABLE (15 * SECOND)
#define FLUSH_PATIENCE_STOPPING SECOND
#define FIRST_RAIL_PATIENCE (5 * SECOND)
#define DRAIN_PATIENCE (250 * MILLISECOND)

static int name_target(struct worker *worker)
{
	struct udg_endpoint *endpoint = worker->driver.endpoint;

	if (worker->options->multicast)
		return udg_group_join(endpoint, worker->target_name, 0, &worker->target);
	return udg_peer_add(endpoint, worker->target_name, &worker->target);
}

static void fill_outbox(struct worker *worker)
{
	struct udg_endpoint *endpoint = worker->driver.endpoint;
	struct outbox *outbox = &worker->outbox;

	if (!outbox_open(outbox, worker->options, worker->target))
		worker_fail(worker, "no memory for the messages", "lower -s or --threads");
	else if (outbox->lent && udg_memory_add(endpoint, outbox->memory, outbox_bytes(outbox)) < 0)
		worker_fail(worker, "cannot lend memory", udg_last_error(endpoint));
}

/* On a busy machine a later rail may answer first, and a failover drill must start on the first. */
static void await_first_rail(struct worker *worker)
{
	const uint64_t deadline_ns = worker->driver.now_ns + FIRST_RAIL_PATIENCE;

	while (peer_info(worker->driver.endpoint, worker->target).rail != 0 &&
	       worker->driver.now_ns < deadline_ns && !worker->board->abandoned)
		worker_turn(worker, NEVER);
}

/* The library's own deadline ends the wait, with an event that abandons the test. */
static void connect_target(struct worker *worker)
{
	const bool waits = role_sends(worker->role) || worker->options->multicast;

	/* With `auto`, even a receiver names its peer, or it would refuse udp from a stranger. */
	if (!waits && worker->options->backend != UDG_BACKEND_AUTO)
		return;
	if (name_target(worker) < 0) {
		worker_fail(worker, worker->target_name, udg_last_error(worker->driver.endpoint));
		return;
	}
	if (role_sends(worker->role))
		fill_outbox(worker);
	/* A peer that greeted us first may be ready with no event to say so. */
	worker->target_ready |=
		peer_info(worker->driver.endpoint, worker->target).state == UDG_PEER_READY;
	while (waits && !worker->target_ready && !worker->board->abandoned &&
	       !worker->board->stopping)
		worker_turn(worker, NEVER);
	if (worker->options->cues)
		await_first_rail(worker);
	if (role_sends(worker->role)) {
		worker->first_path = path_describe(worker->driver.endpoint, worker->target);
		worker->backends = backends_named(get_text(worker->first_path, "backend"));
	}
}

static uint64_t outcomes(struct udg_endpoint *endpoint)
{
	struct udg_stats stats = { .size = sizeof(stats) };

	udg_stats_get(endpoint, &stats);
	return stats.tx_ok + stats.tx_unknown + stats.tx_failed;
}

static uint64_t flush_patience_ns(const struct worker *worker)
{
	const struct options *options = worker->options;
	const uint64_t stall_ns = config_stall_timeout_ns(options);

	if (worker->board->stopping)
		return options->no_recovery ? smaller(stall_ns, FLUSH_PATIENCE_STOPPING)
					    : FLUSH_PATIENCE_STOPPING;
	if (options->no_recovery)
		return stall_ns;
	return (options->reliable ? FLUSH_PATIENCE_RELIABLE : FLUSH_PATIENCE) + 4 * stall_ns;
}

/* Waits for as long as messages keep getting their outcomes. The close settles any others. */
static void flush(struct worker *worker)
{
	struct udg_endpoint *endpoint = worker->driver.endpoint;
	uint64_t settled = 0;
	uint64_t moved_ns = worker->driver.now_ns;

	worker->flushing = udg_flush_start(endpoint, INT32_MAX) == 0;
	while (worker->flushing && !worker->board->abandoned) {
		const bool overdue = worker->driver.now_ns - moved_ns > flush_patience_ns(worker);

		worker_turn(worker, NEVER);
		if (outcomes(endpoint) != settled) {
			settled = outcomes(endpoint);
			moved_ns = worker->driver.now_ns;
		} else if (overdue) {
			break;
		}
	}
}

static void originate(struct worker *worker)
{
	worker->accepted_ns = worker->start_ns;
	worker->schedule_ns = worker->start_ns;
	worker->role->originate(worker);
	worker->outgoing =
		(struct flow){ worker->outbox.sent, worker->driver.now_ns - worker->start_ns };
	flush(worker);
}

/* A message is lost only if a turn that began after the quiet spell did not bring it either. */
static void drain(struct worker *worker)
{
	const struct reception *reception = &worker->reception;
	const uint64_t since_ns = worker->driver.now_ns;

	while (sequence_received(&reception->sequence) < worker->incoming.messages &&
	       !worker->board->abandoned) {
		const uint64_t last_ns = reception->last_ns;
		const uint64_t quiet_ns = excess(worker->driver.now_ns, larger(since_ns, last_ns));

		worker_turn(worker, NEVER);
		if (reception->last_ns == last_ns &&
		    quiet_ns > DRAIN_PATIENCE + worker->fabric_delay_ns)
			break;
	}
}

/* The endpoint keeps running meanwhile. Returns false if the test was abandoned. */
static bool advance(struct worker *worker, enum stage finished, enum stage next)
{
	board_finish(worker->board, worker->index, finished);
	while (worker->board->released < next && !worker->board->abandoned)
		worker_turn(worker, NEVER);
	driver_sync(&worker->driver);
	return !worker->board->abandoned;
}

static void run_traffic(struct worker *worker)
{
	const uint64_t cpu_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct driver *driver = &worker->driver;

	driver_sync(driver);
	driver->resting = false;
	driver->max_block_ns = 0;
	worker->start_ns = driver->now_ns;
	worker->next_posting_ns = 0;
	if (worker->role->originate)
		originate(worker);
	driver->resting = !worker->role->receive;
	advance(worker, STAGE_TRAFFIC, STAGE_DRAIN);
	worker->cpu_share = (double)(read_clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns) /
			    (double)larger(1, driver->now_ns - worker->start_ns);
}

void *stages_run(void *argument)
{
	struct worker *worker = argument;

	driver_sync(&worker->driver);
	worker->driver.resting = true;
	connect_target(worker);
	/* The other side may be released a moment before this one. */
	worker->driver.resting = !worker->role->receive;
	if (advance(worker, STAGE_CONNECT, STAGE_TRAFFIC)) {
		run_traffic(worker);
		if (worker->role->receive)
			drain(worker);
		if (worker->role->catch_up)
			flush(worker);
		worker->driver.resting = true;
		advance(worker, STAGE_DRAIN, STAGE_CLOSE);
	}
	if (worker->target_ready)
		worker_survey(worker);
	worker_close(worker);
	return NULL;
}
