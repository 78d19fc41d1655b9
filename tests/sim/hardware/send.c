/* The send queue. A packet's bytes are read when it leaves, and its slot is freed by a poll. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "tests/sim/hardware/nic.h"

#define TRACED_BYTES 56u

static struct work_request *request_at(const struct qp *qp, uint64_t position)
{
	return &qp->sq.requests[position % qp->nic->device.limits.tx_depth];
}

/* Room for a full queue, and for another that a reset left behind. */
static uint32_t cq_depth(const struct qp *qp)
{
	return 2 * qp->nic->device.limits.tx_depth;
}

/* Gathers the packet into `bytes`, which has room for DEVICE_MTU_MAX. */
static struct packet gather(const struct qp *qp, const struct work_request *request, uint8_t *bytes)
{
	struct packet packet = { .destination = request->path->address, .data = bytes };

	packet.source = machine_address(qp->nic->machine, qp->qpn);
	packet.destination.qpn = request->qpn;
	for (uint32_t i = 0; i < request->part_count; i++) {
		if (request->parts[i].length)
			memcpy(bytes + packet.length, request->parts[i].data,
			       request->parts[i].length);
		packet.length += request->parts[i].length;
	}
	return packet;
}

static uint64_t digest(const struct packet *packet)
{
	uint64_t sum = 0;
	uint32_t at = 0;

	for (uint64_t word; at + sizeof(word) <= packet->length; at += sizeof(word)) {
		memcpy(&word, packet->data + at, sizeof(word));
		sum = (sum ^ sum >> 29 ^ word) * 0x9e3779b97f4a7c15u;
	}
	for (; at < packet->length; at++)
		sum = sum * 257 + packet->data[at];
	return sum;
}

/* Reads the packet as the hardware would now. False if a protection fault would stop it. */
static bool read_packet(const struct qp *qp, const struct work_request *request, uint8_t *bytes,
			struct packet *packet)
{
	const struct nic *nic = qp->nic;

	for (uint32_t i = 0; i < request->part_count; i++)
		if (request->regions[i] && request->regions[i]->deregistered)
			return false;
	CONTRACT(nic,
		 qp != nic->qp || nic->stage != NIC_STARTED ||
			 memcmp(request->desc, &request->posted, sizeof(request->posted)) == 0,
		 "a descriptor changed while it was posted");
	*packet = gather(qp, request, bytes);
	CONTRACT(nic, digest(packet) == request->digest, "a buffer was reused while it was posted");
	return true;
}

static void trace_departure(const struct qp *qp, const struct packet *packet)
{
	const struct machine *to = machine_at(qp->nic->machine->kind, &packet->destination);
	char start[3 * TRACED_BYTES] = "";
	int used = 0;

	for (uint32_t i = 0; i < MIN(packet->length, TRACED_BYTES); i++)
		used += sprintf(start + used, i % 4 ? "%02x" : " %02x", packet->data[i]);
	TRACE(qp->nic->machine, "%u bytes leave QP %#x for [%d] QP %#x:%s", packet->length, qp->qpn,
	      to ? (int)to->index : -1, packet->destination.qpn, start);
}

static void transmit(const struct qp *qp, const struct work_request *request)
{
	struct machine *machine = qp->nic->machine;
	uint8_t bytes[DEVICE_MTU_MAX];
	struct packet packet;

	if (!read_packet(qp, request, bytes, &packet) || request->path == &qp->nic->self_handle)
		return;
	if (world.tracing)
		trace_departure(qp, &packet);
	if (fabric.tap)
		fabric.tap(PACKET_LEFT, &packet);
	if (qp->pkey_generation == machine->pkey_generation && path_leads_somewhere(request->path))
		fabric_send(machine, &packet);
	else
		TRACE(machine, "  its path or P_Key is stale");
}

/* Writes the CQE of the request before `end`. */
static void complete(struct qp *qp, uint64_t end, enum tx_status status)
{
	struct send_queue *sq = &qp->sq;

	CONTRACT(qp->nic, sq->cqes_written - sq->cqes_polled < cq_depth(qp), "the CQ overran");
	sq->cqes[sq->cqes_written++ % cq_depth(qp)] = (struct send_cqe){
		.completion = { .id = request_at(qp, end - 1)->id,
				.status = status,
				.detail = (uint32_t)random_bits() },
		.retires = end,
	};
	sq->reported = end;
}

static void flush_next(struct qp *qp)
{
	struct send_queue *sq = &qp->sq;

	while (qp->nic->machine->quirks.flushes_departed_sends && sq->reported < sq->executed)
		complete(qp, sq->reported + 1, TX_STATUS_FLUSHED);
	if (sq->executed < sq->committed)
		transmit(qp, request_at(qp, sq->executed));
	complete(qp, ++sq->executed, TX_STATUS_FLUSHED);
}

static void fail_next(struct qp *qp, bool fatal)
{
	TRACE(qp->nic->machine, "a send fails");
	qp->faults &= ~(1u << FAULT_SEND_ERROR);
	complete(qp, ++qp->sq.executed, TX_STATUS_FAILED);
	if (!fatal && qp->nic->machine->quirks.send_error_is_harmless)
		return;
	qp->state = QP_STATE_SEND_ERROR;
	if (fatal)
		qp_break(qp);
}

/* Executes the next request, if the queue can move. */
static bool execute_next(struct qp *qp)
{
	const struct machine *machine = qp->nic->machine;
	const struct work_request *request = request_at(qp, qp->sq.executed);

	if (qp->sq.executed == qp->sq.posted)
		return false;
	if (qp->state == QP_STATE_ERROR || qp->state == QP_STATE_SEND_ERROR) {
		flush_next(qp);
	} else if (qp_has(qp, FAULT_STALL) || qp_has(qp, FAULT_WEDGE) ||
		   machine_has(machine, FAULT_LINK_HELD)) {
		return false;
	} else if (qp_has(qp, FAULT_SEND_ERROR)) {
		fail_next(qp, machine->quirks.send_error_is_fatal);
	} else if (machine_has(machine, FAULT_PORT_DOWN) &&
		   machine->quirks.sending_while_down_is_fatal) {
		fail_next(qp, true);
	} else {
		transmit(qp, request);
		qp->sq.executed++;
		if (request->posted.flags & TX_SIGNALLED)
			complete(qp, qp->sq.executed, TX_STATUS_OK);
	}
	return true;
}

static bool is_slow(const struct qp *qp)
{
	return qp->state == QP_STATE_READY && machine_has(qp->nic->machine, FAULT_LINK_SLOW);
}

static void run_engine(struct sim_timer *timer)
{
	struct qp *qp = container_of(timer, struct qp, sq.engine);
	const uint64_t cqes_before = qp->sq.cqes_written;
	uint32_t burst = is_slow(qp) ? 1 : random_in(1, 32);

	if (qp_has(qp, FAULT_FREEZE) || qp->nic->dead)
		return;
	if (qp->state == QP_STATE_ERROR) {
		receive_queue_flush(qp);
		burst = UINT32_MAX;
	}
	while (burst > 0 && execute_next(qp))
		burst--;
	if (burst == 0)
		send_queue_ring(qp);
	if (qp->sq.cqes_written != cqes_before && qp == qp->nic->qp && !qp_has(qp, FAULT_CQE_HOLD))
		nic_wake(qp->nic, WAKE_SEND);
}

void send_queue_ring(struct qp *qp)
{
	const uint64_t delay_ns =
		is_slow(qp) ? qp->nic->machine->slow_packet_ns : random_in(500, 8000);

	if (!qp->destroyed)
		sim_timer_hasten(&qp->sq.engine, world.now_ns + delay_ns);
}

void send_queue_init(struct qp *qp)
{
	qp->sq.requests = world_alloc(qp->nic->device.limits.tx_depth * sizeof(*qp->sq.requests));
	qp->sq.cqes = world_alloc(cq_depth(qp) * sizeof(*qp->sq.cqes));
	qp->sq.engine.fire = run_engine;
}

static void retire(struct qp *qp, uint64_t end)
{
	for (; qp->sq.retired < end; qp->sq.retired++) {
		const struct work_request *request = request_at(qp, qp->sq.retired);
		uint8_t bytes[DEVICE_MTU_MAX];
		struct packet packet;

		read_packet(qp, request, bytes, &packet);
		request->path->uses--;
		for (uint32_t i = 0; i < request->part_count; i++)
			if (request->regions[i])
				request->regions[i]->uses--;
		qp->sq.progress_ns = world.now_ns;
	}
}

void send_queue_clear(struct qp *qp)
{
	retire(qp, qp->sq.posted);
	qp->sq.executed = qp->sq.posted;
	qp->sq.reported = qp->sq.posted;
	sim_timer_stop(&qp->sq.engine);
}

static void add_part(const struct nic *nic, struct work_request *request, struct tx_part part)
{
	if (part.length && (nic->device.caps.pins_memory || request->part_count == 0))
		request->regions[request->part_count] =
			nic_region(nic, part.key, part.data, part.length);
	request->parts[request->part_count++] = part;
}

/* Checks a descriptor, and takes from it what a doorbell would hand to the hardware. */
static struct work_request make_request(const struct nic *nic, const struct tx_desc *desc)
{
	struct work_request request = { .desc = desc, .posted = *desc };
	uint64_t length = desc->length;

	CONTRACT(nic, desc->path && desc->path->handle, "a send with no path");
	request.path = desc->path->handle;
	request.qpn = desc->path->qpn;
	CONTRACT(nic, request.path->nic == nic, "a send on another device's path");
	CONTRACT(nic, !request.path->destroyed, "a send on a destroyed path");
	CONTRACT(nic,
		 request.path == &nic->self_handle || nic->machine->kind == FABRIC_INFINIBAND ||
			 nic->machine->wrapped ||
			 request.path->address_generation == nic->address_generation,
		 "a send on a path whose GID has moved");
	CONTRACT(nic, (desc->flags & TX_SIGNALLED) || !nic->device.caps.signals_all,
		 "an unsignalled send");
	add_part(nic, &request,
		 (struct tx_part){ desc->data, desc->length, nic->config.arena.key });
	if (desc->flags & TX_GATHER) {
		CONTRACT(nic, desc->extra->part_count <= nic->device.limits.max_parts,
			 "too many parts");
		for (uint32_t i = 0; i < desc->extra->part_count; i++) {
			add_part(nic, &request, desc->extra->parts[i]);
			length += desc->extra->parts[i].length;
		}
	}
	CONTRACT(nic, length <= desc->path->mtu, "a packet longer than its path's MTU");
	return request;
}

/* An empty send takes the place of one that is cancelled, and looks just like a probe. */
static bool may_have_cancelled_sends(const struct machine *machine)
{
	return machine->fault_until_ns[FAULT_REFUSED_POSTS] ||
	       machine->fault_until_ns[FAULT_DEVICE_FATAL] || machine->wrapped;
}

static void post(struct qp *qp, const struct work_request *request)
{
	struct machine *machine = qp->nic->machine;
	struct send_queue *sq = &qp->sq;

	if (qp_outstanding(qp) == 0)
		sq->progress_ns = world.now_ns;
	*request_at(qp, sq->posted++) = *request;
	machine->counts.posts++;
	request->path->uses++;
	for (uint32_t i = 0; i < request->part_count; i++)
		if (request->regions[i])
			request->regions[i]->uses++;
	if (request->posted.flags & TX_SIGNALLED)
		sq->last_signalled = sq->posted;
	if (request->path == &qp->nic->self_handle && !may_have_cancelled_sends(machine)) {
		CONTRACT(qp->nic, sq->last_probe <= sq->retired, "a second probe while one is out");
		sq->last_probe = sq->posted;
		machine->counts.probes++;
	}
}

/* Zero, or why the adapter will not take the next request. */
static int post_refusal(struct nic *nic)
{
	if (nic->dead)
		return -ENODEV;
	if (!machine_has(nic->machine, FAULT_REFUSED_POSTS) || !chance(10))
		return 0;
	qp_justify(nic->qp, UDG_STEP_RESET);
	return chance(60) ? -EINVAL : -ENOMEM;
}

uint32_t nic_post_send(struct device *device, const struct tx_desc *descs, uint32_t count,
		       uint64_t first_id, int *error)
{
	struct nic *nic = nic_on_loop(device);
	struct qp *qp = nic->qp;
	uint32_t taken;

	CONTRACT(nic, nic->command == NIC_COMMAND_IDLE || nic->machine->wrapped,
		 "a send during a CONTROL operation");
	CONTRACT(nic, qp->state != QP_STATE_RESET, "a send on a QP in RESET");
	CONTRACT(nic, qp_outstanding(qp) + count <= device->limits.tx_depth,
		 "more sends outstanding than the depth");
	for (taken = 0; taken < count; taken++) {
		struct work_request request = make_request(nic, &descs[taken]);
		uint8_t bytes[DEVICE_MTU_MAX];
		const struct packet packet = gather(qp, &request, bytes);
		const int refusal = post_refusal(nic);

		if (fabric.tap && (!refusal || refusal == -EINVAL))
			fabric.tap(PACKET_POSTED, &packet);
		if (refusal) {
			TRACE(nic->machine, "a post is refused with %d", refusal);
			*error = refusal;
			break;
		}
		request.id = first_id + taken;
		request.digest = digest(&packet);
		post(qp, &request);
	}
	TRACE(nic->machine, "post %u of %u from id %#llx; %u outstanding", taken, count,
	      (unsigned long long)first_id, qp_outstanding(qp));
	/* A socket that has room takes the packets there and then, and wakes nobody. */
	if (nic->machine->kind == FABRIC_SOCKETS && !is_slow(qp) && !qp_has(qp, FAULT_FREEZE) &&
	    !nic->dead && chance(80))
		while (execute_next(qp))
			continue;
	send_queue_ring(qp);
	return taken;
}

/* An empty poll is the last thing needed to show a stall, if the rest is there. */
static void note_empty_poll(struct qp *qp)
{
	struct machine *machine = qp->nic->machine;

	if (qp->sq.last_signalled > qp->sq.retired &&
	    world.now_ns - qp->sq.progress_ns >= machine->stall_timeout_ns) {
		machine->stall_seen_ns = world.now_ns;
		qp_justify(qp, UDG_STEP_RESET);
	}
}

int nic_poll_send(struct device *device, struct tx_completion *completions, uint32_t max)
{
	struct nic *nic = nic_on_loop(device);
	struct qp *qp = nic->qp;
	struct send_queue *sq = &qp->sq;
	uint32_t count = 0;

	if (qp_has(qp, FAULT_CQ_ERROR))
		return -EOVERFLOW;
	while (count < max && sq->cqes_polled < sq->cqes_written && !qp_has(qp, FAULT_CQE_HOLD)) {
		const struct send_cqe *cqe = &sq->cqes[sq->cqes_polled++ % cq_depth(qp)];
		const bool good = cqe->completion.status == TX_STATUS_OK;

		TRACE(nic->machine, "poll id %#llx, status %d",
		      (unsigned long long)cqe->completion.id, cqe->completion.status);
		if (good && cqe->retires > sq->retired)
			qp->unproven = false;
		retire(qp, cqe->retires);
		if (good && count > 0 && completions[count - 1].status == TX_STATUS_OK &&
		    nic->machine->quirks.reports_newest_completion)
			count--;
		completions[count++] = cqe->completion;
	}
	if (count == 0)
		note_empty_poll(qp);
	return (int)count;
}
