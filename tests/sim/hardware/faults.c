#include "tests/sim/hardware/faults.h"

#include "tests/sim/hardware/nic.h"

static const char *const fault_names[FAULT_COUNT] = {
	[FAULT_STALL] = "stall",
	[FAULT_WEDGE] = "wedge",
	[FAULT_FREEZE] = "freeze",
	[FAULT_CQE_HOLD] = "held CQEs",
	[FAULT_SEND_ERROR] = "send error",
	[FAULT_QP_ERROR] = "QP error",
	[FAULT_CQ_ERROR] = "CQ error",
	[FAULT_LOST_WAKEUP] = "lost wake-ups",
	[FAULT_LATE_WAKEUP] = "late wake-ups",
	[FAULT_FIRMWARE_HANG] = "hung firmware",
	[FAULT_REFUSED_POSTS] = "refused posts",
	[FAULT_FAILING_CALLS] = "failing calls",
	[FAULT_LINK_HELD] = "held link",
	[FAULT_LINK_SLOW] = "slow link",
	[FAULT_PORT_DOWN] = "port down",
	[FAULT_ADDRESS_CHANGE] = "address change",
	[FAULT_PKEY_CHANGE] = "P_Key change",
	[FAULT_DEVICE_FATAL] = "device fatal",
	[FAULT_LOSS] = "loss",
	[FAULT_DUPLICATION] = "duplication",
	[FAULT_REORDERING] = "reordering",
	[FAULT_DELAY] = "delay",
	[FAULT_CONTROL_LOSS] = "loss of control packets",
	[FAULT_CUT_OFF] = "cut off",
	[FAULT_NEW_MAC] = "new MAC",
	[FAULT_MUTE] = "mute",
	[FAULT_NARROW] = "narrow path",
};

static void announce(struct machine *machine, enum device_event_type type)
{
	if (machine->serving && !machine->serving->dead)
		nic_raise(machine->serving, &(struct device_event){ .type = type });
}

static void announce_error(struct machine *machine, enum device_event_type type)
{
	if (!machine->quirks.reports_errors_late)
		announce(machine, type);
}

static void strike_qp(struct qp *qp, enum fault fault)
{
	struct machine *machine = qp->nic->machine;

	if (fault != FAULT_QP_ERROR)
		qp->faults |= 1u << fault;
	if (fault == FAULT_STALL && qp->state == QP_STATE_READY && chance(30)) {
		qp->state = QP_STATE_PAUSED;
	} else if (fault == FAULT_QP_ERROR) {
		qp_break(qp);
		announce_error(machine, DEVICE_EVENT_QP_ERROR);
	} else if (fault == FAULT_CQ_ERROR) {
		qp_justify(qp, UDG_STEP_REBUILD);
		announce_error(machine, DEVICE_EVENT_CQ_ERROR);
	} else if (qp->draining && (fault == FAULT_FREEZE || fault == FAULT_CQE_HOLD)) {
		qp_justify(qp, UDG_STEP_REBUILD);
	}
}

static void strike_machine(struct machine *machine, enum fault fault)
{
	switch (fault) {
	case FAULT_PORT_DOWN:
		announce(machine, DEVICE_EVENT_PORT_DOWN);
		break;
	case FAULT_ADDRESS_CHANGE:
		machine->address_generation++;
		machine_change_lid(machine);
		announce(machine, DEVICE_EVENT_ADDRESS_CHANGE);
		break;
	case FAULT_PKEY_CHANGE:
		machine->pkey_generation++;
		announce(machine, DEVICE_EVENT_ADDRESS_CHANGE);
		break;
	case FAULT_DEVICE_FATAL:
		announce_error(machine, DEVICE_EVENT_FATAL);
		list_for_each(node, &machine->nics)
			container_of(node, struct nic, node)->dead = true;
		break;
	case FAULT_NEW_MAC:
		machine->mac_generation++;
		break;
	default:
		break;
	}
}

static void relieve_qp(struct qp *qp, enum fault fault)
{
	if (fault == FAULT_CQE_HOLD && qp_has(qp, fault) && qp == qp->nic->qp)
		nic_wake(qp->nic, WAKE_SEND);
	if (fault == FAULT_STALL && qp->state == QP_STATE_PAUSED)
		qp->state = QP_STATE_READY;
	if (fault != FAULT_CQ_ERROR)
		qp->faults &= ~(1u << fault);
	send_queue_ring(qp);
}

static void report_late(struct nic *nic, enum fault fault)
{
	if (fault == FAULT_DEVICE_FATAL && nic->dead)
		nic_raise(nic, &(struct device_event){ .type = DEVICE_EVENT_FATAL });
	else if (fault == FAULT_CQ_ERROR && qp_has(nic->qp, fault))
		announce(nic->machine, DEVICE_EVENT_CQ_ERROR);
	else if (fault == FAULT_QP_ERROR)
		announce(nic->machine, DEVICE_EVENT_QP_ERROR);
}

void fault_end(struct machine *machine, enum fault fault)
{
	if (!sim_timer_is_running(&machine->fault_ends[fault].timer) &&
	    machine->fault_until_ns[fault] != world.now_ns)
		return;
	TRACE(machine, "FAULT ENDS: %s", fault_names[fault]);
	sim_timer_stop(&machine->fault_ends[fault].timer);
	machine->fault_until_ns[fault] = world.now_ns;
	list_for_each(nic, &machine->nics)
		list_for_each(qp, &container_of(nic, struct nic, node)->qps)
			relieve_qp(container_of(qp, struct qp, node), fault);
	if (fault == FAULT_PORT_DOWN)
		announce(machine, DEVICE_EVENT_PORT_UP);
	else if (fault == FAULT_ADDRESS_CHANGE || fault == FAULT_PKEY_CHANGE)
		announce(machine, DEVICE_EVENT_ADDRESS_CHANGE);
	else if (machine->quirks.reports_errors_late && machine->serving)
		report_late(machine->serving, fault);
}

static void time_is_up(struct sim_timer *timer)
{
	const struct fault_timer *end = container_of(timer, struct fault_timer, timer);

	fault_end(end->machine, (enum fault)(end - end->machine->fault_ends));
}

void fault_start(struct machine *machine, enum fault fault, uint64_t duration_ns)
{
	struct fault_timer *end = &machine->fault_ends[fault];

	TRACE(machine, "FAULT: %s for %.3f ms", fault_names[fault],
	      (double)duration_ns / (double)NS_PER_MS);
	machine->fault_until_ns[fault] = world.now_ns + duration_ns;
	end->machine = machine;
	end->timer.fire = time_is_up;
	sim_timer_start(&end->timer, machine->fault_until_ns[fault]);
	if (!fault_is_of_one_qp(fault))
		strike_machine(machine, fault);
	else if (machine->serving)
		strike_qp(machine->serving->qp, fault);
}
