#include "transport/rail/diagnosis.h"

void diagnosis_note_stall(struct diagnosis *diagnosis)
{
	diagnosis->alarm |= !diagnosis->evidence.stalled;
	diagnosis->evidence.stalled = true;
}

/* Most events only prompt a look: our own drain raises some, and others are stale on arrival. */
void diagnosis_note_event(struct diagnosis *diagnosis, enum device_event_type type)
{
	diagnosis->alarm = true;
	diagnosis->evidence.device_lost |= type == DEVICE_EVENT_FATAL;
	diagnosis->evidence.cq_broken |= type == DEVICE_EVENT_CQ_ERROR;
	diagnosis->address_changed |= type == DEVICE_EVENT_ADDRESS_CHANGE;
	diagnosis->address_suspect |=
		type == DEVICE_EVENT_ADDRESS_CHANGE || type == DEVICE_EVENT_PORT_UP;
}

void diagnosis_take_ring_trouble(struct diagnosis *diagnosis, struct tx_ring *ring)
{
	struct evidence *evidence = &diagnosis->evidence;

	evidence->device_lost |= (ring->trouble & TX_TROUBLE_DEVICE_LOST) != 0;
	evidence->cq_broken |= (ring->trouble & TX_TROUBLE_CQ_BROKEN) != 0;
	evidence->qp_broken |= (ring->trouble & TX_TROUBLE_REFUSED) != 0;
	diagnosis->alarm |= ring->trouble != 0;
	ring->trouble = 0;
}

static void take_query_result(struct diagnosis *diagnosis, int result)
{
	const struct device_state *state = &diagnosis->state;
	struct evidence *evidence = &diagnosis->evidence;

	diagnosis->has_state = result == 0;
	evidence->device_lost |= result == -ENODEV;
	evidence->qp_broken |= result < 0;
	evidence->port_down = result == 0 && !state->port_up;
	if (result < 0)
		return;
	evidence->qp_broken |= state->qp == QP_STATE_ERROR || state->qp == QP_STATE_RESET;
	evidence->send_error = state->qp == QP_STATE_SEND_ERROR;
	diagnosis->address_suspect |= evidence->port_down;
}

static void take_refresh_result(struct diagnosis *diagnosis, const struct device *device,
				int result)
{
	struct evidence *evidence = &diagnosis->evidence;

	diagnosis->ahs_invalid |=
		result == -EADDRNOTAVAIL || device->identity.gid_index != diagnosis->gid_index;
	diagnosis->address_suspect |= result < 0;
	evidence->device_lost |= result == -ENODEV;
	evidence->address_missing = result < 0;
	evidence->paths_stale |= result > REFRESH_UNCHANGED;
	evidence->qp_broken |= result == REFRESH_NEEDS_RESET;
}

/* Each flag is cleared before the device is asked, so that an event meanwhile sets it again. */
bool diagnosis_examine(struct diagnosis *diagnosis, struct queue_pair *qp)
{
	int result;

	if (diagnosis->examination == EXAMINATION_NONE) {
		diagnosis->examination = EXAMINATION_QUERY;
		diagnosis->alarm = false;
		diagnosis->has_state = false;
	}
	if (!qp->domain || diagnosis->evidence.device_lost) {
		take_query_result(diagnosis, -ENODEV);
	} else if (diagnosis->examination == EXAMINATION_QUERY) {
		result = qp_query(qp, &diagnosis->state);
		if (result == DEVICE_NEEDS_COMMAND)
			return false;
		take_query_result(diagnosis, result);
		if (result == 0 && diagnosis->address_suspect &&
		    (diagnosis->state.port_up || diagnosis->address_changed)) {
			diagnosis->examination = EXAMINATION_REFRESH;
			diagnosis->address_suspect = !diagnosis->state.port_up;
			diagnosis->address_changed = false;
			diagnosis->gid_index = qp_device(qp)->identity.gid_index;
		}
	}
	if (diagnosis->examination == EXAMINATION_REFRESH && diagnosis->has_state) {
		result = qp_refresh(qp);
		if (result == DEVICE_NEEDS_COMMAND)
			return false;
		take_refresh_result(diagnosis, qp_device(qp), result);
	}
	diagnosis->examination = EXAMINATION_NONE;
	return true;
}

enum udg_cause diagnosis_cause(const struct diagnosis *diagnosis)
{
	const struct evidence *evidence = &diagnosis->evidence;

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
