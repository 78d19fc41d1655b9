#include "transport/endpoint/incident.h"

#include <stdio.h>

#include "transport/context/event.h"
#include "transport/endpoint/endpoint.h"

static const char *const qp_state_names[] = {
	[QP_STATE_READY] = "RTS", [QP_STATE_PAUSED] = "SQD",  [QP_STATE_SEND_ERROR] = "SQE",
	[QP_STATE_ERROR] = "ERR", [QP_STATE_RESET] = "RESET",
};

static const char *const cause_texts[] = {
	[UDG_CAUSE_STALL] = "send completions have stopped",
	[UDG_CAUSE_LOST_WAKEUP] = "completions came with no wake-up",
	[UDG_CAUSE_SEND_ERROR] = "a send failed and stopped the send queue",
	[UDG_CAUSE_QP_ERROR] = "the queue pair has failed",
	[UDG_CAUSE_CQ_ERROR] = "a completion queue has failed",
	[UDG_CAUSE_PORT_DOWN] = "the port is down",
	[UDG_CAUSE_ADDRESS_CHANGE] = "the port's addresses have changed",
	[UDG_CAUSE_DEVICE_FATAL] = "the device has failed or gone",
};

static const char *const step_texts[] = {
	[UDG_STEP_NONE] = "recovery is switched off",
	[UDG_STEP_POLL] = "a direct poll found them",
	[UDG_STEP_RESUME] = "resuming",
	[UDG_STEP_RESET] = "draining and resetting the queue pair",
	[UDG_STEP_REBUILD] = "making a new queue pair",
	[UDG_STEP_REOPEN] = "reopening the device",
	[UDG_STEP_WAIT] = "waiting",
};

static double to_ms(uint64_t ns)
{
	return (double)ns / (double)NS_PER_MS;
}

static void describe_oldest(const struct udg_endpoint *endpoint, struct udg_report *report)
{
	const struct tx_ring *ring = &endpoint->ring;
	const struct tx_note *note = tx_note_at(ring, ring->tail);
	const struct tx_desc *desc = tx_desc_at(ring, ring->tail);
	const struct peer *peer;

	if (ring->tail == ring->posted || note->kind == TX_KIND_EMPTY)
		return;
	report->oldest_length = desc->length;
	for (uint32_t i = 0; i < note->extra.part_count; i++)
		report->oldest_length += note->extra.parts[i].length;
	peer = peer_table_get(&endpoint->peers.table, ah_of(desc)->peer);
	(void)snprintf(report->oldest_peer, sizeof(report->oldest_peer), "%.*s",
		       UDG_ADDRESS_MAX - 1, peer ? peer_text(peer).text : "a removed peer");
}

static void copy_history(struct incident *incident, const struct recorder *recorder)
{
	incident->report.history = incident->history;
	incident->report.history_count = recorder_count(recorder);
	for (uint32_t i = 0; i < recorder_count(recorder); i++) {
		const struct record *record = recorder_at(recorder, i);

		incident->history[i] =
			(struct udg_flight_entry){ .time_ns = record->time_ns,
						   .head = record->head,
						   .tail = record->tail,
						   .count = record->count,
						   .kind = (enum udg_flight_kind)record->kind };
	}
}

void incident_open(struct udg_endpoint *endpoint, enum udg_cause cause,
		   const struct device_state *state, uint64_t alive_at_ns)
{
	const struct tx_ring *ring = &endpoint->ring;
	struct incident *incident = &endpoint->incident;

	incident->announced = false;
	incident->report = (struct udg_report){
		.cause = cause,
		.time_ns = endpoint->context.now_ns,
		.detect_ns = endpoint->context.now_ns - alive_at_ns,
		.head = ring->posted,
		.tail = ring->tail,
		.tx_depth = ring->depth,
		.qp_state = "unknown",
		.port_state = "unknown",
		.qpn = endpoint->raw_address.qpn,
		.probe = tx_probe_outstanding(ring) ? UDG_PROBE_UNANSWERED : UDG_PROBE_NOT_NEEDED,
	};
	if (state) {
		incident->report.qp_state = qp_state_names[state->qp];
		incident->report.port_state = state->port_up ? "up" : "down";
	}
	memcpy(incident->report.device, endpoint->info.device, sizeof(incident->report.device));
	describe_oldest(endpoint, &incident->report);
	copy_history(incident, &ring->recorder);
	endpoint->context.stats.stalls += cause == UDG_CAUSE_STALL;
}

static struct udg_event event_of(const struct udg_report *report, enum udg_event_type type)
{
	return (struct udg_event){ .type = type,
				   .cause = report->cause,
				   .step = report->step,
				   .attempts = report->attempts,
				   .detect_ns = report->detect_ns,
				   .recover_ns = report->recover_ns };
}

void incident_step(struct udg_endpoint *endpoint, enum udg_step step, const char *why)
{
	struct incident *incident = &endpoint->incident;
	struct udg_report *report = &incident->report;

	report->step = step;
	report->attempts += step != UDG_STEP_WAIT && step != UDG_STEP_NONE;
	tx_ring_record(&endpoint->ring, UDG_FLIGHT_STEP, step);
	if (incident->announced) {
		event_post(&endpoint->context, event_of(report, UDG_EVENT_STEP), LOG_WATCHDOG,
			   UDG_LOG_INFO, "%s: %s%s%s", report->device, step_texts[step],
			   why ? ": " : "", why ? why : "");
		return;
	}
	incident->announced = true;
	event_post(&endpoint->context, event_of(report, UDG_EVENT_FAULT), LOG_WATCHDOG,
		   step == UDG_STEP_POLL ? UDG_LOG_INFO : UDG_LOG_WARN,
		   "%s: %s (%u of %u outstanding, none done for %.0f ms, QP %s, port %s); %s%s%s",
		   report->device, cause_texts[report->cause],
		   (uint32_t)(report->head - report->tail), report->tx_depth,
		   to_ms(report->detect_ns), report->qp_state, report->port_state, step_texts[step],
		   why ? ": " : "", why ? why : "");
}

void incident_close(struct udg_endpoint *endpoint)
{
	struct udg_report *report = &endpoint->incident.report;
	const bool was_wakeup = report->cause == UDG_CAUSE_LOST_WAKEUP;

	report->recover_ns = MAX(endpoint->context.now_ns - report->time_ns, 1);
	endpoint->context.stats.lost_wakeups += was_wakeup;
	endpoint->context.stats.recoveries += !was_wakeup;
	event_post(&endpoint->context, event_of(report, UDG_EVENT_RECOVERED), LOG_WATCHDOG,
		   was_wakeup ? UDG_LOG_INFO : UDG_LOG_NOTICE,
		   "%s: recovered from %s by %s in %.1f ms, after %u step%s", report->device,
		   udg_cause_name(report->cause), udg_step_name(report->step),
		   to_ms(report->recover_ns), report->attempts, report->attempts == 1 ? "" : "s");
}

void incident_lost_wakeup(struct udg_endpoint *endpoint, uint32_t polled, uint64_t alive_at_ns)
{
	struct device *device = context_device(&endpoint->context);
	struct device_state state;

	incident_open(endpoint, UDG_CAUSE_LOST_WAKEUP,
		      device->ops->query(device, &state) == 0 ? &state : NULL, alive_at_ns);
	endpoint->incident.report.polled = polled;
	incident_step(endpoint, UDG_STEP_POLL, NULL);
	incident_close(endpoint);
}
