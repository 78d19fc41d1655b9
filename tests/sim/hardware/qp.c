/* A QP's life, and the recovery operations. */
#include <errno.h>
#include <string.h>

#include "tests/sim/hardware/nic.h"

#define FIRST_QPN 0x11u

static bool qpn_is_taken(const struct machine *machine, uint32_t qpn)
{
	list_for_each(nic, &machine->nics) {
		list_for_each(node, &container_of(nic, struct nic, node)->qps) {
			const struct qp *qp = container_of(node, struct qp, node);

			if (qp->qpn == qpn && !qp->destroyed)
				return true;
		}
	}
	return false;
}

static uint32_t choose_qpn(const struct nic *nic)
{
	struct machine *machine = nic->machine;
	uint32_t qpn = FIRST_QPN;

	if (nic->machine->kind == FABRIC_SOCKETS)
		return netaddr_port(&nic->device.identity.bound);
	if (!machine->quirks.reuses_qpns)
		return FIRST_QPN + machine->next_qpn++;
	while (qpn_is_taken(machine, qpn))
		qpn++;
	return qpn;
}

struct qp *qp_create(struct nic *nic)
{
	struct qp *qp = world_alloc(sizeof(*qp));

	qp->nic = nic;
	qp->qpn = choose_qpn(nic);
	qp->pkey_generation = nic->pkey_generation;
	qp->unproven = true;
	send_queue_init(qp);
	receive_queue_init(&qp->rq, nic);
	list_append(&nic->qps, &qp->node);
	return qp;
}

int qp_destroy(struct qp *qp)
{
	CONTRACT(qp->nic, !qp->destroyed, "a queue destroyed twice");
	if (qp->nic->machine->quirks.frozen_qps_never_die && qp_has(qp, FAULT_FREEZE)) {
		qp->nic->machine->counts.undead_qps++;
		return -ETIMEDOUT;
	}
	send_queue_clear(qp);
	qp->destroyed = true;
	qp->nic->machine->qp_destroyed_ns = world.now_ns;
	return 0;
}

void qp_justify(struct qp *qp, enum udg_step step)
{
	if (step == UDG_STEP_RESET && qp->unproven)
		step = UDG_STEP_REBUILD;
	qp->justified = MAX(qp->justified, step);
}

static void require_justified(const struct nic *nic, enum udg_step step)
{
	/* With another rail to use, it need not leave its sends behind a port that is down. */
	const bool may_be_bypassed = nic->machine->host->port_count > 1 &&
				     (nic->machine->fault_until_ns[FAULT_PORT_DOWN] ||
				      nic->machine->fault_until_ns[FAULT_ADDRESS_CHANGE] ||
				      nic->machine->fault_until_ns[FAULT_PKEY_CHANGE]);

	REQUIRE(nic->qp->justified >= step || may_be_bypassed || nic->dead ||
			nic->machine->wrapped || world.thread == THREAD_ANY,
		"machine %u took the step \"%s\" where \"%s\" would have done", nic->machine->index,
		udg_step_name(step), udg_step_name(nic->qp->justified));
}

/* What a slow or frozen adapter has already fetched goes out whatever it is told next. */
static void move_to_error(struct qp *qp)
{
	struct send_queue *sq = &qp->sq;

	if (qp->state == QP_STATE_READY && (qp_has(qp, FAULT_FREEZE) || chance(30)))
		sq->committed = sq->executed + random_in(0, (uint32_t)(sq->posted - sq->executed));
	qp->state = QP_STATE_ERROR;
	send_queue_ring(qp);
}

void qp_break(struct qp *qp)
{
	qp_justify(qp, UDG_STEP_RESET);
	move_to_error(qp);
}

/* What the firmware would answer now, which may be out of date by the time that it is read. */
static struct device_state state_of(const struct nic *nic)
{
	return (struct device_state){ .qp = nic->qp->state,
				      .port_up = !machine_has(nic->machine, FAULT_PORT_DOWN) };
}

void nic_run_command(struct device *device)
{
	struct nic *nic = nic_on_helper(device);

	CONTRACT(nic, nic->command == NIC_COMMAND_ASKED, "a command that nobody asked for");
	nic->command = NIC_COMMAND_RUN;
	nic->answer = state_of(nic);
}

/* Returns zero once the operation's command has run, or else what the operation must return. */
static int pass_command(struct nic *nic, const char *operation)
{
	CONTRACT(nic, nic->command != NIC_COMMAND_ASKED, "an operation while a command is out");
	if (nic->machine->kind == FABRIC_SOCKETS) {
		nic->answer = state_of(nic);
	} else if (nic->command == NIC_COMMAND_IDLE) {
		nic->command = NIC_COMMAND_ASKED;
		nic->operation = operation;
		return DEVICE_NEEDS_COMMAND;
	} else {
		CONTRACT(nic, !strcmp(nic->operation, operation),
			 "an operation was left unfinished");
		nic->command = NIC_COMMAND_IDLE;
	}
	return nic_refusal(nic);
}

int nic_query(struct device *device, struct device_state *state)
{
	struct nic *nic = nic_on_loop(device);
	const int refusal = pass_command(nic, "query");

	if (!refusal)
		*state = nic->answer;
	return refusal;
}

int nic_refresh(struct device *device)
{
	struct nic *nic = nic_on_loop(device);
	const struct machine *machine = nic->machine;
	const bool moved = nic->address_generation != machine->address_generation;
	const bool repartitioned = nic->pkey_generation != machine->pkey_generation;
	const int refusal = pass_command(nic, "refresh");

	TRACE(machine, "refresh");
	if (refusal)
		return refusal;
	if (machine_has(machine, FAULT_ADDRESS_CHANGE) || machine_has(machine, FAULT_PKEY_CHANGE))
		return -EADDRNOTAVAIL;
	nic->address_generation = machine->address_generation;
	nic->pkey_generation = machine->pkey_generation;
	device->identity.address = machine_address(machine, nic->qp->qpn);
	if (nic->machine->kind != FABRIC_INFINIBAND)
		device->identity.gid_index += moved;
	if (moved || repartitioned)
		nic_lose_groups(nic);
	if (!repartitioned)
		return moved ? REFRESH_NEW_PATHS : REFRESH_UNCHANGED;
	qp_justify(nic->qp, UDG_STEP_RESET);
	return REFRESH_NEEDS_RESET;
}

/* How each recovery operation starts. Returns zero, or why it fails. */
static int begin_step(struct nic *nic, const char *name, enum udg_step step)
{
	TRACE(nic->machine, "%s", name);
	require_justified(nic, step);
	nic_take_back_trains(nic);
	return nic->qp->draining && !strcmp(name, "drain") && nic->command == NIC_COMMAND_IDLE
		       ? nic_refusal(nic)
		       : pass_command(nic, name);
}

int nic_resume(struct device *device)
{
	struct nic *nic = nic_on_loop(device);
	struct qp *qp = nic->qp;
	const int refusal = begin_step(nic, "resume", UDG_STEP_NONE);

	if (refusal)
		return refusal;
	if (qp->state != QP_STATE_SEND_ERROR)
		return qp->state == QP_STATE_READY ? 0 : -EINVAL;
	qp->state = QP_STATE_READY;
	send_queue_ring(qp);
	return 0;
}

int nic_drain(struct device *device)
{
	struct nic *nic = nic_on_loop(device);
	struct qp *qp = nic->qp;
	const int refusal = begin_step(nic, "drain", UDG_STEP_RESET);

	if (refusal)
		return refusal;
	if (qp_has(qp, FAULT_FREEZE) || qp_has(qp, FAULT_CQE_HOLD))
		qp_justify(qp, UDG_STEP_REBUILD);
	if (!qp->draining)
		move_to_error(qp);
	qp->draining = true;
	return receive_queue_is_quiet(qp) ? 0 : -EINPROGRESS;
}

int nic_reset(struct device *device)
{
	struct nic *nic = nic_on_loop(device);
	struct qp *qp = nic->qp;
	const int refusal = begin_step(nic, "reset", UDG_STEP_RESET);

	/* A failure comes at the first transition, or at one of those back up. */
	if (refusal == DEVICE_NEEDS_COMMAND || (refusal && chance(50)))
		return refusal;
	send_queue_clear(qp);
	if (!nic->machine->quirks.reset_keeps_completions) {
		qp->sq.cqes_polled = qp->sq.cqes_written;
		nic_discard_unpolled(nic);
	}
	receive_queue_clear(&qp->rq, nic);
	qp->state = refusal ? QP_STATE_RESET : QP_STATE_READY;
	qp->draining = false;
	if (refusal)
		return refusal;
	qp->faults &= ~(1u << FAULT_STALL);
	qp->pkey_generation = nic->pkey_generation;
	qp->unproven = true;
	qp->justified = qp_has(qp, FAULT_CQ_ERROR) ? UDG_STEP_REBUILD : UDG_STEP_NONE;
	nic_post_receives(nic);
	return 0;
}

int nic_rebuild(struct device *device, struct parked_queue **parked)
{
	struct nic *nic = nic_on_loop(device);
	struct qp *old = nic->qp;
	const int refusal = begin_step(nic, "rebuild", UDG_STEP_REBUILD);
	uint32_t qp_count = 0;

	if (refusal)
		return refusal;
	list_for_each(node, &nic->qps)
		qp_count++;
	REQUIRE(qp_count <= PARKED_MAX, "machine %u parked %u queues", nic->machine->index,
		qp_count);
	move_to_error(old);
	nic_discard_unpolled(nic);
	if (!qp_has(old, FAULT_FREEZE))
		receive_queue_clear(&old->rq, nic);
	nic->qp = qp_create(nic);
	nic_withdraw_events(nic, DEVICE_EVENT_CQ_ERROR, 0);
	nic->armed = 0;
	nic->fired = 0;
	nic->machine->counts.parked++;
	device->identity.address.qpn = nic->qp->qpn;
	nic_post_receives(nic);
	*parked = (struct parked_queue *)old;
	return 0;
}

int nic_destroy_parked(struct device *device, struct parked_queue *parked)
{
	const struct nic *nic = nic_on_helper(device);
	struct qp *qp = (struct qp *)parked;

	TRACE(nic->machine, "destroy parked QP %#x", qp->qpn);
	CONTRACT(nic, qp->nic == nic, "a parked queue given to another device");
	return qp_destroy(qp);
}

void nic_release_parked(struct device *device, struct parked_queue *parked)
{
	struct qp *qp = (struct qp *)parked;
	struct nic *nic = qp->nic;

	CONTRACT(nic, &nic->device == device, "a parked queue given to another device");
	CONTRACT(nic, world.thread != THREAD_HELPER, "release_parked() on a helper thread");
	CONTRACT(nic, qp->destroyed, "release_parked() before destroy_parked()");
	CONTRACT(nic, list_is_linked(&qp->node), "a parked queue released twice");
	list_remove(&qp->node);
	nic->machine->counts.parked--;
	receive_queue_clear(&qp->rq, nic);
	if (nic->stage == NIC_STARTED)
		nic_post_receives(nic);
}
