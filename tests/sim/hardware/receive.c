/* Receive queues. Whatever the transport has no right to read holds garbage. */
#include <errno.h>
#include <string.h>

#include "tests/sim/hardware/nic.h"

static struct receive_queue *active_queue(struct nic *nic)
{
	return nic->device.limits.shared_receive_queue ? &nic->srq : &nic->qp->rq;
}

static struct receive_request *request_at(const struct receive_queue *queue, const struct nic *nic,
					  uint64_t position)
{
	return &queue->requests[position % nic->slot_depth];
}

static void spoil(void *memory, size_t length)
{
	memset(memory, (int)random_in(0, UINT8_MAX), length);
}

void receive_queue_init(struct receive_queue *queue, const struct nic *nic)
{
	queue->requests = world_alloc(nic->slot_depth * sizeof(*queue->requests));
}

void receive_queue_clear(struct receive_queue *queue, const struct nic *nic)
{
	for (; queue->polled < queue->posted; queue->polled++)
		buffer_put(&request_at(queue, nic, queue->polled)->slot->buffer);
	queue->filled = queue->posted;
}

void receive_queue_flush(struct qp *qp)
{
	struct receive_queue *queue = &qp->rq;

	if (queue->filled == queue->posted)
		return;
	while (queue->filled < queue->posted)
		request_at(queue, qp->nic, queue->filled++)->flushed = true;
	if (qp == qp->nic->qp)
		nic_wake(qp->nic, WAKE_RECEIVE);
}

bool receive_queue_is_quiet(struct qp *qp)
{
	return qp->rq.polled == qp->rq.posted && qp->nic->srq.polled == qp->nic->srq.filled;
}

void nic_discard_unpolled(struct nic *nic)
{
	struct receive_queue *queue = active_queue(nic);

	for (; queue->polled < queue->filled; queue->polled++)
		buffer_put(&request_at(queue, nic, queue->polled)->slot->buffer);
}

void nic_take_back_trains(struct nic *nic)
{
	while (nic->lent_count > 0) {
		struct rx_slot *slot = nic->lent[--nic->lent_count];

		CONTRACT(nic, slot->buffer.refs > 0, "a receive slot was put once too often");
		if (slot->buffer.refs == 1)
			spoil(slot->data, slot->pool->slot_size);
		buffer_put(&slot->buffer);
	}
}

void nic_post_receives(struct nic *nic)
{
	struct receive_queue *queue = active_queue(nic);
	struct rx_slot *slot;

	if (nic->qp->state == QP_STATE_ERROR || nic->qp->state == QP_STATE_RESET)
		return;
	while (queue->posted - queue->polled < nic->slot_depth &&
	       (slot = rx_pool_take(nic->config.rx_pool))) {
		const uint32_t size = slot->pool->slot_size;

		CONTRACT(nic, nic_region(nic, nic->config.arena.key, slot->data, size)->writable,
			 "a receive slot is not writable");
		CONTRACT(nic, size >= nic->device.caps.rx_slot_size, "a receive slot is too small");
		CONTRACT(nic, slot->buffer.holds == 0, "a slot that is held was recycled");
		spoil(slot->data, size);
		*request_at(queue, nic, queue->posted++) = (struct receive_request){ .slot = slot };
	}
}

/* Adds the packet to the newest train that is not yet polled, if it fits there, as GRO does. */
static bool extend_train(struct nic *nic, const struct rx_train *packet)
{
	const struct receive_queue *queue = active_queue(nic);
	struct receive_request *last = request_at(queue, nic, queue->filled - 1);
	struct rx_train *train = &last->train;

	if (nic->machine->kind != FABRIC_SOCKETS || queue->filled == queue->polled ||
	    last->flushed || train->flags || train->group != packet->group || packet->length == 0 ||
	    packet->length > train->stride || train->length % train->stride != 0 ||
	    RECEIVE_HEADROOM + train->length + packet->length > nic->device.caps.rx_slot_size ||
	    memcmp(&train->source, &packet->source, sizeof(train->source)) != 0)
		return false;
	memcpy(last->slot->data + RECEIVE_HEADROOM + train->length, packet->data, packet->length);
	train->length += packet->length;
	return true;
}

static bool start_train(struct nic *nic, const struct rx_train *packet)
{
	struct receive_queue *queue = active_queue(nic);
	struct receive_request *request = request_at(queue, nic, queue->filled);

	if (queue->filled == queue->posted)
		return false;
	queue->filled++;
	if (packet->length > nic->machine->quirks.mtu) {
		spoil(&request->train, sizeof(request->train));
		request->train.flags = RX_ERROR;
		return true;
	}
	request->train = *packet;
	request->train.buffer = &request->slot->buffer;
	request->train.data =
		memcpy(request->slot->data + RECEIVE_HEADROOM, packet->data, packet->length);
	return true;
}

static bool is_listening(const struct qp *qp)
{
	return qp->state != QP_STATE_ERROR && qp->state != QP_STATE_RESET && !qp->nic->dead &&
	       !qp_has(qp, FAULT_CQ_ERROR) &&
	       qp->pkey_generation == qp->nic->machine->pkey_generation;
}

void nic_receive(struct nic *nic, const struct packet *packet)
{
	struct machine *machine = nic->machine;
	struct rx_train train = {
		.data = packet->data,
		.length = packet->length,
		.stride = packet->length,
		.source = packet->source,
		.immediate = (uint32_t)random_bits(),
	};

	if (packet->destination.qpn == MULTICAST_QPN)
		train.group = nic_group_token(nic, &packet->destination);
	else if (nic->machine->kind == FABRIC_INFINIBAND)
		train.source =
			(struct fabric_address){ .qpn = train.source.qpn, .lid = train.source.lid };
	if (!is_listening(nic->qp) || (!train.group && packet->destination.qpn != nic->qp->qpn)) {
		TRACE(machine, "no QP takes a packet for %#x", packet->destination.qpn);
	} else if (extend_train(nic, &train) || start_train(nic, &train)) {
		if (fabric.tap)
			fabric.tap(PACKET_ARRIVED, packet);
		nic_wake(nic, WAKE_RECEIVE);
	} else {
		TRACE(machine, "no receive is posted for a packet");
		machine->counts.receive_overruns++;
		machine->overrun_ns = world.now_ns;
	}
}

int nic_poll_receive(struct device *device, struct rx_train *trains, uint32_t max)
{
	struct nic *nic = nic_on_loop(device);
	struct receive_queue *queue = active_queue(nic);

	nic_take_back_trains(nic);
	nic_post_receives(nic);
	if (qp_has(nic->qp, FAULT_CQ_ERROR))
		return nic->machine->quirks.reports_errors_late ? -EOVERFLOW : 0;
	if (nic->machine->kind == FABRIC_SOCKETS && chance(20))
		max = 1; /* only an empty poll says that no more wait */
	while (nic->lent_count < max && queue->polled < queue->filled) {
		const struct receive_request *request = request_at(queue, nic, queue->polled++);

		if (request->flushed) {
			buffer_put(&request->slot->buffer);
		} else {
			trains[nic->lent_count] = request->train;
			nic->lent[nic->lent_count++] = request->slot;
		}
	}
	nic_post_receives(nic);
	return (int)nic->lent_count;
}
