#include "transport/endpoint/recovery.h"

#include <stdio.h>

#include "transport/endpoint/endpoint.h"
#include "transport/endpoint/steps.h"
#include "transport/peer/contact.h"

#define PORT_POLL_NS (50 * NS_PER_MS) /* events can be lost with the rest */
#define DRAIN_POLL_NS NS_PER_MS
#define MIN_DRAIN_NS (10 * NS_PER_MS)
#define MIN_DRAIN_LOOKS 8u /* so that a process that was stopped does not find its drain failed */
#define MAX_PROBES 4u
#define REBIND_NS (2 * NS_PER_S)

void recovery_init(struct recovery *recovery, const struct udg_config *config)
{
	*recovery = (struct recovery){ .disabled = config->flags & UDG_NO_RECOVERY,
				       .deadline_ns = TIME_NEVER,
				       .stall_timeout_ns = config->stall_timeout_ms * NS_PER_MS };
	ladder_init(&recovery->ladder, recovery->stall_timeout_ns,
		    config->max_backoff_ms * NS_PER_MS);
}

/* ---- Evidence --------------------------------------------------------------------------- */

void recovery_stalled(struct udg_endpoint *endpoint)
{
	endpoint->recovery.evidence.stalled = true;
	endpoint->recovery.alarm = true;
}

void recovery_cq_failed(struct udg_endpoint *endpoint, int error)
{
	endpoint->ring.trouble |= error == -ENODEV ? TX_TROUBLE_DEVICE_LOST : TX_TROUBLE_CQ_BROKEN;
}

/* Most events only prompt a look: our own drain raises some, and others are stale on arrival. */
void recovery_device_event(struct udg_endpoint *endpoint, enum device_event_type type)
{
	struct recovery *recovery = &endpoint->recovery;

	recovery->alarm = true;
	recovery->evidence.device_lost |= type == DEVICE_EVENT_FATAL;
	recovery->evidence.cq_broken |= type == DEVICE_EVENT_CQ_ERROR;
	recovery->address_suspect |=
		type == DEVICE_EVENT_ADDRESS_CHANGE || type == DEVICE_EVENT_PORT_UP;
}

static void take_ring_trouble(struct udg_endpoint *endpoint)
{
	struct evidence *evidence = &endpoint->recovery.evidence;
	const uint32_t trouble = endpoint->ring.trouble;

	evidence->device_lost |= (trouble & TX_TROUBLE_DEVICE_LOST) != 0;
	evidence->cq_broken |= (trouble & TX_TROUBLE_CQ_BROKEN) != 0;
	evidence->qp_broken |= (trouble & TX_TROUBLE_REFUSED) != 0;
	endpoint->recovery.alarm |= trouble != 0;
	endpoint->ring.trouble = 0;
}

static void refresh_address(struct recovery *recovery, struct device *device)
{
	struct evidence *evidence = &recovery->evidence;
	const uint32_t gid_index = device->identity.gid_index;
	const int result = device->ops->refresh(device);

	recovery->paths_dead |= result == -EADDRNOTAVAIL || device->identity.gid_index != gid_index;
	recovery->address_suspect = result < 0;
	evidence->device_lost |= result == -ENODEV;
	evidence->address_missing = result < 0;
	evidence->paths_stale |= result > REFRESH_UNCHANGED;
	evidence->qp_broken |= result == REFRESH_NEEDS_RESET;
}

/* Asks the device how it is. Returns false if it will not say. */
static bool examine(struct udg_endpoint *endpoint, struct device_state *state)
{
	struct device *device = context_device(&endpoint->context);
	struct recovery *recovery = &endpoint->recovery;
	struct evidence *evidence = &recovery->evidence;
	const int result =
		device && !evidence->device_lost ? device->ops->query(device, state) : -ENODEV;

	recovery->alarm = false;
	evidence->device_lost |= result == -ENODEV;
	evidence->qp_broken |= result < 0;
	evidence->port_down = result == 0 && !state->port_up;
	if (result < 0)
		return false;
	evidence->qp_broken |= state->qp == QP_STATE_ERROR || state->qp == QP_STATE_RESET;
	evidence->send_error = state->qp == QP_STATE_SEND_ERROR;
	recovery->address_suspect |= evidence->port_down;
	if (recovery->address_suspect && state->port_up)
		refresh_address(recovery, device);
	return true;
}

static enum udg_cause cause_of(const struct evidence *evidence)
{
	if (evidence->device_lost)
		return UDG_CAUSE_DEVICE_FATAL;
	if (evidence->port_down)
		return UDG_CAUSE_PORT_DOWN;
	if (evidence->cq_broken)
		return UDG_CAUSE_CQ_ERROR;
	if (evidence->address_missing || evidence->paths_stale)
		return UDG_CAUSE_ADDRESS_CHANGE;
	if (evidence->qp_broken)
		return UDG_CAUSE_QP_ERROR;
	return evidence->stalled ? UDG_CAUSE_STALL : UDG_CAUSE_SEND_ERROR;
}

/* ---- Entering states -------------------------------------------------------------------- */

static void enter(struct udg_endpoint *endpoint, enum recovery_state state, uint64_t look_in_ns)
{
	struct recovery *recovery = &endpoint->recovery;

	recovery->state = state;
	recovery->deadline_ns =
		look_in_ns == TIME_NEVER ? TIME_NEVER : endpoint->context.now_ns + look_in_ns;
	recovery->tail = endpoint->ring.tail;
	recovery->looks = 0;
	endpoint->context.healthy = state == RECOVERY_HEALTHY;
	watch_forget(&endpoint->watch);
	if (state == RECOVERY_HEALTHY)
		tx_ring_unpause(&endpoint->ring);
	else
		tx_ring_pause(&endpoint->ring);
}

static void cured(struct udg_endpoint *endpoint)
{
	endpoint->recovery.evidence.stalled = false;
	ladder_cured(&endpoint->recovery.ladder, endpoint->context.now_ns);
	incident_close(endpoint);
	enter(endpoint, RECOVERY_HEALTHY, TIME_NEVER);
}

static void back_off(struct udg_endpoint *endpoint, const char *why)
{
	const uint64_t backoff_ns = ladder_backoff_ns(&endpoint->recovery.ladder);
	char text[sizeof(struct udg_error) + 32];

	(void)snprintf(text, sizeof(text), "%s; next try in %llu ms", why,
		       (unsigned long long)(backoff_ns / NS_PER_MS));
	incident_step(endpoint, UDG_STEP_WAIT, text);
	enter(endpoint, RECOVERY_BACKING_OFF, backoff_ns);
}

static void step_failed(struct udg_endpoint *endpoint, int error, const char *why)
{
	endpoint->recovery.evidence.device_lost |= error == -ENODEV;
	ladder_step_failed(&endpoint->recovery.ladder);
	back_off(endpoint, why);
}

/* The queue stays stopped until the proof, so that a step that did not work loses nothing more. */
static void prove(struct udg_endpoint *endpoint)
{
	/* A device that would not answer a query has not been asked for its address either. */
	endpoint->recovery.alarm |= endpoint->recovery.address_suspect;
	enter(endpoint, RECOVERY_PROVING, 0);
}

static void step_done(struct udg_endpoint *endpoint, enum remedy remedy)
{
	struct recovery *recovery = &endpoint->recovery;
	struct evidence *evidence = &recovery->evidence;
	const bool rebinds = recovery->paths_dead || remedy == REMEDY_REOPEN;

	if (recovery->paths_dead)
		contact_drop_paths(&endpoint->peers);
	recovery->paths_dead = false;
	steps_tell_peers(endpoint, evidence->paths_stale || rebinds);
	ladder_step_taken(&recovery->ladder, remedy);
	/* A CQ or a device that failed during a lesser step is still to be dealt with. */
	*evidence =
		(struct evidence){ .device_lost = evidence->device_lost && remedy < REMEDY_REOPEN,
				   .cq_broken = evidence->cq_broken && remedy < REMEDY_REBUILD };
	if (rebinds)
		enter(endpoint, RECOVERY_REBINDING, REBIND_NS);
	else
		prove(endpoint);
}

static void take_step(struct udg_endpoint *endpoint, enum remedy remedy)
{
	struct recovery *recovery = &endpoint->recovery;
	struct udg_error why;
	int result;

	if (remedy == REMEDY_REOPEN) {
		incident_step(endpoint, UDG_STEP_REOPEN, NULL);
		recovery->evidence.device_lost = true;
		enter(endpoint, RECOVERY_REOPENING, TIME_NEVER);
		result = steps_begin_reopen(endpoint, &why);
		if (result < 0)
			step_failed(endpoint, result, why.message);
	} else if (remedy == REMEDY_RESUME) {
		incident_step(endpoint, UDG_STEP_RESUME, NULL);
		if (steps_resume(endpoint, recovery->evidence.send_error) == 0)
			step_done(endpoint, remedy);
		else
			take_step(endpoint, REMEDY_RESET);
	} else {
		incident_step(endpoint, remedy == REMEDY_RESET ? UDG_STEP_RESET : UDG_STEP_REBUILD,
			      NULL);
		recovery->planned = remedy;
		recovery->limit_ns = endpoint->context.now_ns +
				     MAX(recovery->stall_timeout_ns / 4, MIN_DRAIN_NS);
		enter(endpoint, RECOVERY_DRAINING, 0);
	}
}

static void open_incident(struct udg_endpoint *endpoint, const struct device_state *state)
{
	struct recovery *recovery = &endpoint->recovery;
	const uint64_t alive_at_ns = recovery->evidence.stalled ? endpoint->watch.dog.alive_at_ns
								: endpoint->context.now_ns;

	ladder_fault(&recovery->ladder, alive_at_ns);
	incident_open(endpoint, cause_of(&recovery->evidence), state, alive_at_ns);
}

/* Looks at everything afresh and moves to the state that it calls for. */
static void assess(struct udg_endpoint *endpoint)
{
	struct recovery *recovery = &endpoint->recovery;
	const enum recovery_state from = recovery->state;
	struct device_state state;
	const bool answered = examine(endpoint, &state);
	const enum remedy remedy = ladder_choose(&recovery->ladder, &recovery->evidence);
	const bool has_waited = from == RECOVERY_BACKING_OFF || from == RECOVERY_WAITING_FOR_PORT;

	if (remedy == REMEDY_NONE) {
		if (has_waited)
			prove(endpoint);
		return;
	}
	if (from == RECOVERY_HEALTHY)
		open_incident(endpoint, answered ? &state : NULL);

	if (remedy == REMEDY_WAIT) {
		if (from != RECOVERY_WAITING_FOR_PORT)
			incident_step(endpoint, UDG_STEP_WAIT,
				      recovery->evidence.port_down ? "for the port to come up"
								   : "for its address to return");
		recovery->evidence.stalled = false; /* the port explains it */
		ladder_step_taken(&recovery->ladder, remedy);
		enter(endpoint, RECOVERY_WAITING_FOR_PORT, PORT_POLL_NS);
	} else if (recovery->disabled) {
		incident_step(endpoint, UDG_STEP_NONE, NULL);
		if (recovery->evidence.device_lost)
			steps_drop_device(endpoint);
		enter(endpoint, RECOVERY_BACKING_OFF, TIME_NEVER);
	} else if (!has_waited && ladder_backoff_ns(&recovery->ladder)) {
		back_off(endpoint, "faults keep returning");
	} else {
		take_step(endpoint, remedy);
	}
}

/* ---- Each state's turn ------------------------------------------------------------------ */

static bool is_time(const struct udg_endpoint *endpoint)
{
	return endpoint->context.now_ns >= endpoint->recovery.deadline_ns;
}

static bool has_progressed(const struct udg_endpoint *endpoint)
{
	return endpoint->ring.good_end > endpoint->recovery.tail;
}

static void run_healthy(struct udg_endpoint *endpoint)
{
	assess(endpoint);
}

static void run_waiting_for_port(struct udg_endpoint *endpoint)
{
	if (endpoint->recovery.alarm || is_time(endpoint))
		assess(endpoint);
}

/* The queue is left as it is during a back-off, so a stall that clears by itself loses nothing. */
static void run_backing_off(struct udg_endpoint *endpoint)
{
	struct recovery *recovery = &endpoint->recovery;

	if (recovery->evidence.device_lost)
		steps_drop_device(endpoint); /* its descriptors may be in error for good */
	if (recovery->evidence.stalled && has_progressed(endpoint)) {
		recovery->evidence.stalled = false;
		if (ladder_choose(&recovery->ladder, &recovery->evidence) == REMEDY_NONE) {
			cured(endpoint);
			return;
		}
	}
	if (is_time(endpoint))
		assess(endpoint);
}

static void rebuild(struct udg_endpoint *endpoint, bool can_reset)
{
	const int result = steps_rebuild(endpoint);

	if (result == 0) {
		step_done(endpoint, REMEDY_REBUILD);
		return;
	}
	if (result != -EBUSY)
		ladder_rebuild_refused(&endpoint->recovery.ladder);
	if (can_reset && steps_reset(endpoint) == 0) {
		incident_step(endpoint, UDG_STEP_RESET, "no new queue pair can be had now");
		step_done(endpoint, REMEDY_RESET);
		return;
	}
	endpoint->recovery.evidence.qp_broken = true;
	step_failed(endpoint, result,
		    result == -EBUSY ? "earlier queue pairs are still being destroyed"
				     : error_text(result));
}

static void end_drain(struct udg_endpoint *endpoint, bool is_clean)
{
	const bool can_reset = is_clean && !endpoint->recovery.evidence.cq_broken;

	if (endpoint->recovery.planned == REMEDY_REBUILD) {
		rebuild(endpoint, can_reset);
	} else if (can_reset && steps_reset(endpoint) == 0) {
		step_done(endpoint, REMEDY_RESET);
	} else {
		incident_step(endpoint, UDG_STEP_REBUILD,
			      can_reset ? "the reset failed" : "the drain did not finish");
		rebuild(endpoint, false);
	}
}

static void run_draining(struct udg_endpoint *endpoint)
{
	struct device *device = context_device(&endpoint->context);
	struct recovery *recovery = &endpoint->recovery;
	const int result = recovery->evidence.device_lost ? -ENODEV : device->ops->drain(device);
	/*
	 * The first call only starts it: a turn must then take what was received before it. An
	 * unsignalled send that had already left is never flushed, so it is not waited for.
	 */
	const bool is_clean =
		result == 0 && recovery->looks && !tx_signalled_outstanding(&endpoint->ring);
	const bool is_late = recovery->looks >= MIN_DRAIN_LOOKS &&
			     endpoint->context.now_ns >= recovery->limit_ns;

	if (result == -ENODEV) {
		take_step(endpoint, REMEDY_REOPEN);
	} else if (is_clean || is_late || (result < 0 && result != -EINPROGRESS) ||
		   (recovery->evidence.cq_broken && recovery->looks)) {
		end_drain(endpoint, is_clean);
	} else if (is_time(endpoint)) {
		recovery->deadline_ns =
			endpoint->context.now_ns + (recovery->looks++ ? DRAIN_POLL_NS : 0);
	}
}

static void run_reopening(struct udg_endpoint *endpoint)
{
	(void)endpoint; /* recovery_reopened() moves it on */
}

void recovery_reopened(struct udg_endpoint *endpoint, int result, const char *why)
{
	struct recovery *recovery = &endpoint->recovery;

	if (result < 0) {
		step_failed(endpoint, result, why);
		return;
	}
	recovery->address_suspect = false;
	step_done(endpoint, REMEDY_REOPEN);
}

static void run_rebinding(struct udg_endpoint *endpoint)
{
	if (steps_rebind(endpoint, is_time(endpoint) || endpoint->recovery.evidence.device_lost))
		prove(endpoint);
}

static void run_proving(struct udg_endpoint *endpoint)
{
	struct recovery *recovery = &endpoint->recovery;
	struct tx_ring *ring = &endpoint->ring;

	if (has_progressed(endpoint)) {
		cured(endpoint);
		return;
	}
	if (recovery->looks == MAX_PROBES && is_time(endpoint) && !tx_probe_outstanding(ring)) {
		recovery->evidence.qp_broken = true;
		recovery->alarm = true;
	}
	if (recovery->alarm || recovery->evidence.device_lost || recovery->evidence.cq_broken)
		assess(endpoint);
	if (recovery->state != RECOVERY_PROVING || !is_time(endpoint))
		return;
	/* Whether a probe that is out is ever answered is the watchdog's business. */
	recovery->deadline_ns =
		endpoint->context.now_ns + MAX(recovery->stall_timeout_ns / 16, NS_PER_MS);
	recovery->looks += !tx_probe_outstanding(ring);
	tx_ring_probe(ring);
}

static void (*const state_turns[RECOVERY_STATE_COUNT])(struct udg_endpoint *endpoint) = {
	[RECOVERY_HEALTHY] = run_healthy,
	[RECOVERY_WAITING_FOR_PORT] = run_waiting_for_port,
	[RECOVERY_BACKING_OFF] = run_backing_off,
	[RECOVERY_DRAINING] = run_draining,
	[RECOVERY_REOPENING] = run_reopening,
	[RECOVERY_REBINDING] = run_rebinding,
	[RECOVERY_PROVING] = run_proving,
};

bool recovery_run(struct udg_endpoint *endpoint)
{
	const enum recovery_state before = endpoint->recovery.state;

	take_ring_trouble(endpoint);
	state_turns[before](endpoint);
	return endpoint->recovery.state != before;
}
