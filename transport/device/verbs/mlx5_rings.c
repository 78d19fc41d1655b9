#include "transport/device/verbs/mlx5_rings.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "transport/support/util.h"

/*
 * libibverbs has loaded the provider already if a device needs it, and never unloads it. So this
 * loads nothing, and finds the very copy that made the QP.
 */
static mlx5_open_fn *find_open_call(struct ibv_device *device)
{
	void *library = dlopen("libmlx5.so.1", RTLD_NOW | RTLD_NOLOAD);
	bool (*is_supported)(struct ibv_device * device);
	mlx5_open_fn *open;
	void *symbol;

	if (!library)
		return NULL;
	symbol = dlsym(library, "mlx5dv_is_supported");
	memcpy(&is_supported, &symbol, sizeof(symbol));
	symbol = dlsym(library, "mlx5dv_init_obj");
	memcpy(&open, &symbol, sizeof(symbol));
	dlclose(library);
	return is_supported && is_supported(device) ? open : NULL;
}

static bool open_cq(mlx5_open_fn *open, struct ibv_cq *cq, struct cq_ring *ring)
{
	struct mlx5dv_cq view = { 0 };

	if (open(&(struct mlx5dv_obj){ .cq = { cq, &view } }, MLX5DV_OBJ_CQ) != 0)
		return false;
	*ring = (struct cq_ring){ .first = (uint8_t *)view.buf + view.cqe_size -
					   sizeof(struct mlx5_cqe64),
				  .size = view.cqe_cnt,
				  .stride = view.cqe_size,
				  .record = view.dbrec,
				  .doorbell_page = view.cq_uar,
				  .number = view.cqn };
	return true;
}

void mlx5_rings_open(struct mlx5_rings *rings, struct ibv_qp *qp)
{
	mlx5_open_fn *open = find_open_call(qp->context->device);
	struct mlx5dv_qp view = { 0 };

	if (!open || open(&(struct mlx5dv_obj){ .qp = { qp, &view } }, MLX5DV_OBJ_QP) != 0 ||
	    view.sq.stride != MLX5_SEND_WQE_BB || !open_cq(open, qp->send_cq, &rings->send_cq))
		return;
	rings->open = open;
	rings->send = (struct send_ring){ .blocks = view.sq.buf,
					  .mask = view.sq.wqe_cnt - 1,
					  .qpn = qp->qp_num,
					  .record = &view.dbrec[MLX5_SND_DBR],
					  .doorbell = view.bf.reg,
					  .blueflame_size = view.bf.size };
}

void mlx5_rings_close(struct mlx5_rings *rings)
{
	free(rings->send.posted);
}

/* The provider has linked the WQEs from zero to `tail`, whose number is a power of two. */
static bool take_receives(mlx5_open_fn *open, struct ibv_srq *srq, struct receive_ring *ring)
{
	struct mlx5dv_srq view = { 0 };

	if (open(&(struct mlx5dv_obj){ .srq = { srq, &view } }, MLX5DV_OBJ_SRQ) != 0 ||
	    view.stride != sizeof(struct receive_wqe) || view.head != 0 ||
	    view.tail & (view.tail + 1) || view.tail > UINT16_MAX)
		return false;
	*ring = (struct receive_ring){ .wqes = view.buf,
				       .record = view.dbrec,
				       .mask = view.tail,
				       .last_free = view.tail,
				       .slots = calloc(view.tail + 1, sizeof(*ring->slots)) };
	return ring->slots != NULL;
}

/* The provider's own switch, for machines on which write combining is broken. */
static bool blueflame_is_forbidden(void)
{
	const char *value = secure_getenv("MLX5_SHUT_UP_BF");

	return value && strcmp(value, "0") != 0;
}

/* The receive CQ is opened last, because libmlx5 stops purging it even if a later step fails. */
bool mlx5_rings_take(struct mlx5_rings *rings, struct receive_ring *receives, struct ibv_qp *qp)
{
	struct send_ring *send = &rings->send;
	const bool is_new = !receives->slots;

	if (!rings->open || send->mask > INT16_MAX)
		return false;
	send->posted = calloc(send->mask + 1, sizeof(*send->posted));
	if (!send->posted || (is_new && !take_receives(rings->open, qp->srq, receives)))
		return false;
	if (open_cq(rings->open, qp->recv_cq, &rings->receive_cq)) {
		if (blueflame_is_forbidden())
			send->blueflame_size = 0;
		return true;
	}
	if (is_new) {
		free(receives->slots);
		receives->slots = NULL;
	}
	return false;
}

ptrdiff_t mlx5_vector_offset(mlx5_open_fn *open, struct ibv_ah *ah)
{
	struct mlx5dv_ah view = { 0 };

	(void)open(&(struct mlx5dv_obj){ .ah = { ah, &view } }, MLX5DV_OBJ_AH);
	return (ptrdiff_t)((uintptr_t)view.av - (uintptr_t)ah);
}

static uint32_t consumed_of(const struct cq_ring *cq)
{
	return be32toh(cq->record[CQ_RECORD_CONSUMED]) & CQ_INDEX_MASK;
}

void mlx5_rings_restart(struct mlx5_rings *rings)
{
	rings->consumed_at_reset = consumed_of(&rings->send_cq);
	rings->send.head = 0;
	rings->send.sends_done = rings->send.sends_posted;
}

/*
 * Whether the doorbell record covers a signalled WQE that has not completed. A block is the first
 * of a WQE if it bears its own index and the QPN.
 */
static bool is_owed_a_cqe(const struct mlx5_rings *rings, uint32_t consumed, uint16_t rung)
{
	uint16_t block = 0;

	if (consumed != rings->consumed_at_reset)
		block = (uint16_t)(be16toh(cq_ring_at(&rings->send_cq, consumed - 1)->wqe_counter) +
				   1);
	for (; block != rung; block++) {
		struct mlx5_wqe_ctrl_seg control;

		memcpy(&control, send_ring_at(&rings->send, block), sizeof(control));
		if ((uint16_t)(be32toh(control.opmod_idx_opcode) >> 8) == block &&
		    be32toh(control.qpn_ds) >> 8 == rings->send.qpn &&
		    control.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE)
			return true;
	}
	return false;
}

struct udg_adapter_state mlx5_rings_inspect(const struct mlx5_rings *rings)
{
	const struct cq_ring *cq = &rings->send_cq;
	const uint32_t consumed = consumed_of(cq);
	const uint8_t op_own = cq_ring_at(cq, consumed)->op_own;
	const uint16_t rung = (uint16_t)be32toh(*rings->send.record);
	struct udg_adapter_state state = { .cq_consumer_index = consumed,
					   .cq_size = cq->size,
					   .cqe_owner_bit = op_own & MLX5_CQE_OWNER_MASK,
					   .cqe_opcode = op_own >> 4,
					   .doorbell_counter = rung };

	if (cq_ring_is_ours(cq, consumed, op_own))
		state.finding = UDG_FINDING_CQE_MISSED;
	else if (is_owed_a_cqe(rings, consumed, rung))
		state.finding = UDG_FINDING_HARDWARE_OWNS_CQE;
	else
		state.finding = UDG_FINDING_DOORBELL_NOT_RUNG;
	return state;
}
