/* The steps that bring a queue pair back, and what each does with the receive slots. */
#include <stdlib.h>

#include "transport/device/verbs/result.h"
#include "transport/device/verbs/state.h"
#include "transport/support/error.h"

/* How long a QP in ERR is given to flush its receives, where no word of the end is needed. */
#define FLUSH_GRACE_NS (5 * NS_PER_MS)

#define SOFT_ROCE_VENDOR 0xffffffu

struct parked_queue {
	struct verbs_queues queues;
	struct rx_slot *slots; /* that it may still write to */
};

/* The one address handle made on the loop's thread: our own address needs no neighbour lookup. */
int verbs_aim_self_path(struct verbs_state *verbs)
{
	const struct route route = { .address = verbs_port_address(&verbs->port, verbs->self.qpn) };
	struct device_path path;
	int result;

	atomic_store(&verbs->origin.gid_index, verbs->port.gid.gid_index);
	result = verbs_path_create(&verbs->origin, &route, &path);
	if (result < 0)
		return result;
	/* One probe is out at most, so only the handle of the latest can still be in use. */
	if (verbs->self.handle && verbs->self.handle == verbs->sender.last_probe_handle) {
		verbs_path_destroy(&verbs->former_self);
		verbs->former_self = verbs->self;
	} else {
		verbs_path_destroy(&verbs->self);
	}
	verbs->self = path;
	return 0;
}

void verbs_publish_identity(struct verbs_state *verbs)
{
	struct device_identity *identity = &verbs->device.identity;
	const uint32_t qpn = verbs->queues.qp ? verbs->queues.qp->qp_num : 0;

	identity->address = verbs_port_address(&verbs->port, qpn);
	identity->gid_index = verbs->port.gid.gid_index;
	identity->pkey_index = verbs->port.pkey_index;
	verbs->self.qpn = qpn;
	cm_set_qpn(verbs->cm, qpn);
}

static void enter(struct verbs_state *verbs, enum verbs_phase phase)
{
	verbs->recovery.phase = phase;
	verbs->receiver.paused = phase != VERBS_RUNNING && !verbs->queues.srq;
	if (phase == VERBS_RUNNING) {
		verbs->recovery.last_wqe_reached = false;
		verbs->receiver.saw_error = false;
		verbs_withdraw(verbs, DEVICE_EVENT_QP_ERROR);
	}
}

/* A refused post is tried again at the next poll. With nothing posted there may never be one. */
void verbs_keep_receiving(struct verbs_state *verbs)
{
	const int result = verbs_receiver_refill(&verbs->receiver);

	if (likely(result == 0) || verbs->receiver.posted)
		return;
	log_warn(verbs->log, LOG_DEVICE, "%s takes no receive buffers: %s",
		 verbs->device.identity.name, error_text(result));
	verbs->receiver.paused = true;
	verbs_raise(verbs, DEVICE_EVENT_CQ_ERROR);
}

/* A failed receive can put the QP in ERR with no event, and an idle sender would never find out. */
void verbs_check_after_receive_error(struct verbs_state *verbs)
{
	enum qp_state state;

	verbs->receiver.saw_error = false;
	if (verbs->recovery.phase != VERBS_RUNNING)
		return;
	if (verbs_qp_query(verbs->queues.qp, &state) < 0 || state == QP_STATE_ERROR) {
		enter(verbs, VERBS_FAILED);
		verbs_raise(verbs, DEVICE_EVENT_QP_ERROR);
	}
}

int verbs_query(struct device *device, struct device_state *state)
{
	struct verbs_state *verbs = verbs_of(device);
	struct ibv_port_attr attr;
	int result;

	if (verbs->events.is_gone)
		return -ENODEV;
	result = verbs_result(ibv_query_port(verbs->port.context, verbs->port.number, &attr));
	if (result < 0)
		return result;
	state->port_up = verbs_port_is_up(&attr);
	return verbs_qp_query(verbs->queues.qp, &state->qp);
}

int verbs_refresh(struct device *device)
{
	struct verbs_state *verbs = verbs_of(device);
	enum refresh_result *owed = &verbs->recovery.owed;
	int result = verbs->events.is_gone ? -ENODEV : verbs_port_refresh(&verbs->port);

	/* An address that comes back, even at the same index, has left its old paths behind. */
	if (result == -EADDRNOTAVAIL)
		*owed = MAX(*owed, REFRESH_NEW_PATHS);
	if (result < 0)
		return result;
	*owed = MAX(*owed, (enum refresh_result)result);
	if (*owed == REFRESH_UNCHANGED)
		return REFRESH_UNCHANGED;
	verbs_publish_identity(verbs);
	result = verbs_aim_self_path(verbs);
	if (result < 0)
		return result == -ENODEV ? result : -EADDRNOTAVAIL;
	cm_listen_again(verbs->cm);
	result = (int)*owed;
	*owed = REFRESH_UNCHANGED;
	return result;
}

int verbs_resume(struct device *device)
{
	return verbs_qp_move(verbs_of(device)->queues.qp, IBV_QPS_RTS);
}

static bool receives_are_flushed(const struct verbs_state *verbs)
{
	return verbs->queues.srq ? verbs->recovery.last_wqe_reached : verbs->receiver.posted == 0;
}

/*
 * An adapter may take a slot from the SRQ until it reports the last WQE, and RESET would then purge
 * the completion. Soft-RoCE never reports it, but never purges either.
 */
static bool has_waited_enough(const struct verbs_state *verbs)
{
	if (verbs->queues.srq && verbs->port.limits.vendor_id != SOFT_ROCE_VENDOR)
		return false;
	return clock_now(verbs->clock) >= verbs->recovery.quiet_at_ns;
}

int verbs_drain(struct device *device)
{
	struct verbs_state *verbs = verbs_of(device);
	struct verbs_recovery *recovery = &verbs->recovery;

	if (recovery->phase < VERBS_DRAINING) {
		const int result = verbs_qp_move(verbs->queues.qp, IBV_QPS_ERR);

		if (result < 0)
			return result;
		enter(verbs, VERBS_DRAINING);
		recovery->quiet_at_ns = clock_now(verbs->clock) + FLUSH_GRACE_NS;
	}
	if (!receives_are_flushed(verbs) && !has_waited_enough(verbs))
		return -EINPROGRESS;
	enter(verbs, VERBS_DRAINED);
	return 0;
}

/* What is left in it would count against the room that the next sends need. */
static void empty_send_cq(struct verbs_state *verbs)
{
	struct tx_completion completions[32];

	while (verbs_sender_poll(verbs->queues.send_cq, completions, ARRAY_SIZE(completions)) > 0)
		continue;
}

/*
 * Most providers purge a QP's completions at RESET, and those are the only record of which slots it
 * took from the SRQ. So collect them first; and again afterwards, for a provider that does not.
 */
static int move_to_reset(struct verbs_state *verbs)
{
	struct verbs_recovery *recovery = &verbs->recovery;
	int result;

	if (recovery->phase < VERBS_DRAINING)
		verbs_qp_move(verbs->queues.qp, IBV_QPS_ERR);
	if (!verbs_receiver_discard(&verbs->receiver) || recovery->phase != VERBS_DRAINED)
		recovery->srq_is_suspect = true;
	result = verbs_qp_move(verbs->queues.qp, IBV_QPS_RESET);
	verbs_receiver_discard(&verbs->receiver);
	return result;
}

int verbs_reset(struct device *device)
{
	struct verbs_state *verbs = verbs_of(device);
	struct ibv_qp *qp = verbs->queues.qp;
	int result = move_to_reset(verbs);

	enter(verbs, VERBS_FAILED); /* until it is all the way up */
	if (result < 0)
		return result;
	empty_send_cq(verbs);
	if (!verbs->queues.srq)
		verbs_slots_put(verbs_receiver_disown(&verbs->receiver));
	verbs_groups_detach(&verbs->groups, qp);
	result = verbs_qp_bring_up(qp, &verbs->domain, &verbs->port);
	if (result == 0)
		result = verbs_groups_attach(&verbs->groups, qp);
	if (result != 0)
		return result;
	enter(verbs, VERBS_RUNNING);
	return verbs_receiver_refill(&verbs->receiver);
}

/* The SRQ and its slots carry over if we know just which slots the old QP took from it. */
static struct verbs_srq *srq_to_keep(struct verbs_state *verbs)
{
	if (verbs->recovery.phase != VERBS_DRAINED || verbs->recovery.srq_is_suspect)
		return NULL;
	return verbs_receiver_discard(&verbs->receiver) ? verbs->queues.srq : NULL;
}

static int make_successor(struct verbs_state *verbs, struct verbs_queues *queues)
{
	int result = verbs_queues_create(queues, &verbs->domain, &verbs->port,
					 &verbs->device.limits, srq_to_keep(verbs));

	if (result < 0)
		return result;
	result = verbs_groups_attach(&verbs->groups, queues->qp);
	if (result < 0)
		verbs_queues_destroy(queues); /* it has never sent, so this does not block */
	return result;
}

/*
 * Destroying the old QP may take a minute, and the new one needs slots now. Once in RESET it can
 * write to none, so only a QP that will not even go there keeps any.
 */
static void park(struct verbs_state *verbs, struct parked_queue *parked, bool srq_is_kept)
{
	const bool is_inert = move_to_reset(verbs) == 0;

	verbs_groups_detach(&verbs->groups, verbs->queues.qp);
	parked->queues = verbs->queues;
	if (srq_is_kept)
		return;
	parked->slots = verbs_receiver_disown(&verbs->receiver);
	if (is_inert) {
		verbs_slots_put(parked->slots);
		parked->slots = NULL;
	}
	verbs->recovery.srq_is_suspect = false;
}

int verbs_rebuild(struct device *device, struct parked_queue **parked)
{
	struct verbs_state *verbs = verbs_of(device);
	struct parked_queue *old = calloc(1, sizeof(*old));
	struct verbs_queues queues;
	const int result = old ? make_successor(verbs, &queues) : -ENOMEM;

	if (result < 0) {
		free(old);
		return result;
	}
	park(verbs, old, queues.srq && queues.srq == verbs->queues.srq);
	*parked = old;
	verbs->queues = queues;
	enter(verbs, VERBS_RUNNING);
	verbs_withdraw(verbs, DEVICE_EVENT_CQ_ERROR);
	verbs_publish_identity(verbs);
	verbs_keep_receiving(verbs);
	if (verbs_arm(device, verbs->events.armed) < 0)
		verbs_raise(verbs, DEVICE_EVENT_CQ_ERROR);
	return 0;
}

int verbs_destroy_parked(struct device *device, struct parked_queue *parked)
{
	(void)device;
	verbs_queues_destroy(&parked->queues);
	return 0;
}

void verbs_release_parked(struct device *device, struct parked_queue *parked)
{
	struct verbs_state *verbs = verbs_of(device);

	verbs_slots_put(parked->slots);
	free(parked);
	if (verbs->recovery.phase != VERBS_SHUT_DOWN)
		verbs_keep_receiving(verbs);
}
