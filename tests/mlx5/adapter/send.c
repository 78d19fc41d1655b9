#include "tests/mlx5/adapter/send.h"

#include <inttypes.h>
#include <string.h>

#include "tests/mlx5/adapter/cq.h"
#include "tests/mlx5/adapter/memory.h"
#include "tests/mlx5/adapter/qp.h"
#include "tests/mlx5/fabric/misuse.h"
#include "tests/mlx5/fabric/route.h"

struct gather {
	uint32_t count, length;
	const uint8_t *parts[MAX_SEGMENTS];
};

static bool is_stuck(const struct qp *qp)
{
	const uint64_t until_ns = fabric_port(this_node, qp->port)->stuck_until_ns;

	return qp->stuck != QP_MOVING || (until_ns && fabric_now_ns() < until_ns);
}

/* Returns a syndrome. */
static uint8_t prepare(const struct qp *qp, const struct send_wqe *wqe, struct gather *gather)
{
	uint64_t length = 0;

	if (!route_is_valid(qp->port, &wqe->av)) {
		misuse("QP %#x sends from an empty entry of the GID table", qp->qpn);
		return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
	}
	for (uint32_t i = 0; i < wqe->data.count; i++)
		length += wqe->data.at[i].length;
	if (length > fabric->topology.mtu) {
		misuse("QP %#x sends %" PRIu64 " bytes, and the MTU is %u", qp->qpn, length,
		       fabric->topology.mtu);
		return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
	}
	gather->length = (uint32_t)length;
	for (gather->count = 0; gather->count < wqe->data.count; gather->count++) {
		gather->parts[gather->count] =
			memory_resolve(qp, qp->pd, &wqe->data.at[gather->count], false);
		if (!gather->parts[gather->count])
			return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
	}
	return SYNDROME_NONE;
}

/* Returns false if the link has no room yet. */
static bool transmit(const struct qp *qp, const struct send_wqe *wqe, const struct gather *gather)
{
	const uint32_t qkey = be32toh(wqe->av.key.qkey.qkey);
	struct packet header = {
		.qpn = be32toh(wqe->av.dqp_dct) & 0xffffff,
		.source_qpn = qp->qpn,
		.qkey = qkey >> 31 ? qp->qkey : qkey, /* the top bit asks for the QP's own */
		.pkey = address_pkey(qp->pkey_index),
		.length = gather->length,
		.immediate = wqe->control.imm,
		.has_immediate = wqe->opcode == MLX5_OPCODE_SEND_IMM,
		.solicited = wqe->control.fm_ce_se & MLX5_WQE_CTRL_SOLICITED,
	};
	struct packet *packet = NULL;
	const enum link_result result = route_packet(qp->port, &wqe->av, &header)
						? link_reserve(&header, &packet)
						: LINK_LOST;

	if (result == LINK_BUSY)
		return false;
	fabric_count(this_node, qp->port, COUNTER_SENT);
	if (result == LINK_LOST) {
		fabric_count(this_node, qp->port, COUNTER_LOST);
		return true;
	}
	for (uint32_t i = 0, at = 0; i < gather->count; at += wqe->data.at[i++].length)
		memcpy(packet->payload + at, gather->parts[i], wqe->data.at[i].length);
	link_commit();
	return true;
}

static void complete(struct qp *qp, const struct send_wqe *wqe, uint8_t syndrome)
{
	struct mlx5_cqe64 cqe = { .sop_drop_qpn = htobe32((uint32_t)wqe->opcode << 24),
				  .wqe_counter = htobe16(qp->sq.next),
				  .op_own = MLX5_CQE_REQ << 4 };

	if (syndrome != SYNDROME_NONE) {
		if (qp->state == IBV_QPS_RTS)
			qp->state = IBV_QPS_SQE;
		cq_complete_in_error(qp->send_cq, qp, MLX5_CQE_REQ_ERR, qp->sq.next, syndrome);
	} else if (wqe->control.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE) {
		cq_complete(qp->send_cq, qp, &cqe, false);
	}
}

bool send_next(struct qp *qp)
{
	const uint16_t waiting = (uint16_t)(qp->sq.rung - qp->sq.next);
	uint8_t syndrome = SYNDROME_NONE;
	struct send_wqe wqe;
	struct gather gather;
	const char *flaw;

	if (!waiting)
		return false;
	if (waiting > qp->sq.size) {
		misuse("QP %#x has %u blocks posted in a send ring of %u", qp->qpn, waiting,
		       qp->sq.size);
		qp->sq.next = qp->sq.rung;
		qp_fail(qp);
		return false;
	}
	if (is_stuck(qp))
		return false;
	flaw = wqe_read_send(qp, qp->sq.next, &wqe);
	if (wqe.blocks > waiting) {
		flaw = "runs past the doorbell record";
		wqe.blocks = waiting;
	}

	if (qp->state != IBV_QPS_RTS) {
		syndrome = MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
	} else if (flaw) {
		misuse("send WQE %u of QP %#x %s", qp->sq.next, qp->qpn, flaw);
		syndrome = MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
	} else if (qp->fails_next_send) {
		qp->fails_next_send = false;
		syndrome = MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
	} else if (wqe.opcode != MLX5_OPCODE_NOP) {
		syndrome = prepare(qp, &wqe, &gather);
		if (syndrome == SYNDROME_NONE && !transmit(qp, &wqe, &gather))
			return false;
	}
	complete(qp, &wqe, syndrome);
	qp->sq.next = (uint16_t)(qp->sq.next + wqe.blocks);
	return true;
}
