#include "tools/udperf/run/worker.h"

#include <errno.h>
#include <stdlib.h>

#include "tools/udperf/cli/config.h"
#include "tools/udperf/measure/paths.h"
#include "tools/udperf/support/json.h"
#include "tools/udperf/support/units.h"

/* A test of so many messages has no end of its own on a dead path. */
#define STANDSTILL_PATIENCE (15 * SECOND)

void worker_fail(struct worker *worker, const char *what, const char *why)
{
	struct udg_error error;

	(void)fail(&error, "%s: %s", what, why);
	board_fail(worker->board, &error);
}

uint64_t worker_origin_ns(const struct worker *worker)
{
	const bool starts = worker->role->originate || !worker->reception.first_ns;

	return starts ? worker->start_ns : worker->reception.first_ns;
}

/* The heading has named the device already. */
static const char *without_device(const char *message, const char *device)
{
	const size_t length = strlen(device);

	if (strncmp(message, device, length) == 0 && strncmp(message + length, ": ", 2) == 0)
		return message + length + 2;
	return message;
}

static void notify(struct worker *worker, const struct udg_event *event)
{
	const uint64_t origin_ns = worker_origin_ns(worker);
	json_t *notice = json_object();

	put_real(notice, "at_ms", origin_ns ? to_ms(excess(event->time_ns, origin_ns)) : 0);
	put_count(notice, "thread", worker->index);
	put_count(notice, "type", event->type);
	put_text(notice, "message", without_device(event->message, worker->info.device));
	if (worker->options->flight && event->type == UDG_EVENT_FAULT) {
		char *record = flight_record_format(worker->driver.endpoint, UDG_FORMAT_TEXT);

		if (record)
			put_text(notice, "flight", record);
		free(record);
	}
	board_notify(worker->board, notice);
}

static void take_unreachable(struct worker *worker, const struct udg_event *event)
{
	/* A receiver names its sender only to admit it, and that name may be behind a NAT. */
	const bool is_needed = role_sends(worker->role) || worker->options->multicast ||
			       event->peer != worker->target;

	if (worker->target_ready)
		notify(worker, event);
	else if (event->error == -EMFILE)
		worker_fail(worker, "out of file descriptors", event->message);
	else if (is_needed)
		worker_fail(worker,
			    NO_DATA_PATH " (choose its network with --bind, -d or --backend)",
			    event->message);
}

static void on_event(struct udg_endpoint *endpoint, const struct udg_event *event, void *user)
{
	struct worker *worker = user;

	event_log_record(&worker->events, endpoint, event);
	switch (event->type) {
	case UDG_EVENT_PATH_CHANGED:
		/* The heading tells of the first path. Acks alone do not make a run mixed. */
		if (!worker->first_path || !event_log_move(&worker->events, endpoint, event))
			break;
		worker->backends |= backends_of(event->backend);
		worker->progress.sent_at_return = event->rail == 0 ? worker->outbox.sent : 0;
		notify(worker, event);
		break;
	case UDG_EVENT_RECOVERED:
		worker->progress.recoveries++;
		worker->progress.sent_at_recovery = worker->outbox.sent;
		notify(worker, event);
		break;
	case UDG_EVENT_FAULT:
	case UDG_EVENT_STEP:
	case UDG_EVENT_PATH_DOWN:
	case UDG_EVENT_PATH_UP:
	case UDG_EVENT_PEER_SILENT:
	case UDG_EVENT_PEER_RETURNED:
	case UDG_EVENT_PEER_RESTARTED:
		notify(worker, event);
		break;
	case UDG_EVENT_PEER_READY:
		worker->target_ready |= event->peer == worker->target;
		break;
	case UDG_EVENT_PEER_UNREACHABLE:
		take_unreachable(worker, event);
		break;
	case UDG_EVENT_FLUSHED:
		worker->flushing = false;
		break;
	case UDG_EVENT_CLOSED:
		worker->final_stats.size = sizeof(worker->final_stats);
		udg_stats_get(endpoint, &worker->final_stats);
		break;
	default:
		break;
	}
}

static void on_writable(struct udg_endpoint *endpoint, void *user)
{
	struct worker *worker = user;

	(void)endpoint;
	worker->blocked = false;
}

static void on_sent(struct udg_endpoint *endpoint, const struct udg_sent *sent, void *user)
{
	(void)endpoint;
	(void)user;
	outbox_return(sent);
}

/* A busy poller has no wake-ups to lose. */
static bool needs_loop(const struct options *options)
{
	const char *fault = options->fault ? options->fault : getenv("UDGRAM_FAULT");

	return options->events || (fault && strstr(fault, "event-lost"));
}

int worker_open(struct worker *worker, const char *bind, struct udg_error *error)
{
	const struct options *options = worker->options;
	struct udg_config config = config_from_options(options);

	if (needs_loop(options) && !worker->driver.loop && !driver_add_loop(&worker->driver)) {
		(void)fail(error, "cannot make an event loop: %s", strerror(errno));
		return -ENOMEM;
	}
	/* Their events are shown as notices, and the heading says what was chosen. */
	if (!config.log)
		config.log = "warn,watchdog=error,peer=error";
	config.bind = bind;
	config.loop = worker->driver.loop;
	config.user = worker;
	config.on_receive_burst = worker->role->receive;
	config.on_writable = on_writable;
	config.on_event = on_event;
	config.on_sent = options->zero_copy ? on_sent : NULL;

	worker->driver.punctual = worker->rate != 0;
	worker->outstanding.keeps_highest = true;
	worker->reception.size = options->size;
	worker->reception.verify = options->verify;
	worker->info.size = sizeof(worker->info);

	const int result = udg_open(&config, &worker->driver.endpoint, error);

	if (result == 0)
		udg_info_get(worker->driver.endpoint, &worker->info);
	return result;
}

void worker_close(struct worker *worker)
{
	driver_sync(&worker->driver);
	udg_close(worker->driver.endpoint);
	driver_lap(&worker->driver);
	worker->driver.endpoint = NULL;
	driver_close(&worker->driver);
	outbox_close(&worker->outbox);
}

void worker_survey(struct worker *worker)
{
	json_decref(worker->last_paths);
	worker->last_paths = paths_survey(worker->driver.endpoint, worker->target);
}

static void post(struct worker *worker)
{
	const uint64_t now_ns = worker->driver.now_ns;
	struct posting posting = { worker->progress, { .size = sizeof(posting.stats) } };

	udg_stats_get(worker->driver.endpoint, &posting.stats);
	posting.progress.at_ns = now_ns;
	posting.progress.sent = worker->outbox.sent;
	posting.progress.received = sequence_received(&worker->reception.sequence);
	posting.progress.missing = worker->reception.sequence.missing;
	posting.progress.latency_ns = (uint64_t)worker->exchange.latency.sum_ns;
	posting.progress.open_faults = worker->events.open;
	if (worker->first_path)
		worker->backends |=
			backends_of(peer_info(worker->driver.endpoint, worker->target).backend);
	/* The library forgets how far each path got when it gives up on a peer. */
	if (!worker->target_ready && worker->target && !worker->board->abandoned)
		worker_survey(worker);
	board_post(worker->board, worker->index, &posting);
	if (worker->options->timeline && worker->start_ns)
		timeline_add(&worker->outstanding, now_ns - worker->start_ns,
			     posting.stats.tx_outstanding);
	worker->next_posting_ns = now_ns + worker->posting_period_ns;
}

static void take_cue(struct worker *worker)
{
	const struct cue *cue = &worker->options->cues[worker->cues_taken];

	if (!cue->spec || worker->driver.now_ns - worker->start_ns < cue->at_ns)
		return;
	worker->cues_taken++;
	if (udg_fault_inject(worker->driver.endpoint, cue->spec) < 0)
		worker_fail(worker, cue->spec, udg_last_error(worker->driver.endpoint));
}

void worker_turn(struct worker *worker, uint64_t wake_ns)
{
	driver_turn(&worker->driver, smaller(wake_ns, worker->next_posting_ns));
	if (worker->role->catch_up)
		worker->role->catch_up(worker);
	if (worker->driver.now_ns < worker->next_posting_ns)
		return;
	if (worker->options->cues && worker->start_ns)
		take_cue(worker);
	post(worker);
}

bool worker_send(struct worker *worker)
{
	const int taken = outbox_send(&worker->outbox, worker->driver.endpoint);

	if (taken == -EAGAIN)
		worker->blocked = true;
	else if (taken < 0)
		worker_fail(worker, "cannot send", udg_last_error(worker->driver.endpoint));
	return taken > 0;
}

uint64_t worker_remaining(struct worker *worker)
{
	const struct options *options = worker->options;
	const uint64_t now_ns = worker->driver.now_ns;

	if (worker->board->stopping || worker->board->abandoned)
		return 0;
	if (!options->iterations)
		return options->infinite || now_ns - worker->start_ns < options->duration_ns
			       ? UINT64_MAX
			       : 0;

	const uint64_t patience_ns = STANDSTILL_PATIENCE + 4 * config_stall_timeout_ns(options);

	if (excess(now_ns, worker->accepted_ns) < patience_ns)
		return options->iterations - worker->outbox.sent;
	worker_fail(worker, "the data path is dead; nothing has got through for this long",
		    show_time(to_seconds(patience_ns)).text);
	return 0;
}
