#include "tests/mlx5/adapter/wqe.h"

#include <string.h>

/* The adapter takes a length of zero for 2 GiB. */
static struct segment read_pointer(const uint8_t *bytes)
{
	struct mlx5_wqe_data_seg raw;

	memcpy(&raw, bytes, sizeof(raw));
	return (struct segment){ .address = be64toh(raw.addr),
				 .length = raw.byte_count ? be32toh(raw.byte_count) : 1U << 31,
				 .lkey = be32toh(raw.lkey) };
}

static const char *read_data(struct send_wqe *wqe, size_t size)
{
	for (size_t at = sizeof(wqe->control) + sizeof(wqe->av); at < size;) {
		struct segment segment = read_pointer(wqe->bytes + at);
		size_t used = SEGMENT_BYTES;
		uint32_t byte_count;

		memcpy(&byte_count, wqe->bytes + at, sizeof(byte_count));
		if (be32toh(byte_count) & MLX5_INLINE_SEG) {
			segment.is_inline = true;
			segment.address = (uintptr_t)(wqe->bytes + at + sizeof(byte_count));
			segment.length &= ~(uint32_t)MLX5_INLINE_SEG;
			used = sizeof(byte_count) + segment.length;
		}
		if (at + used > size)
			return "has inline data that runs past its end";
		wqe->data.at[wqe->data.count++] = segment;
		at += (used + SEGMENT_BYTES - 1) / SEGMENT_BYTES * SEGMENT_BYTES;
	}
	return NULL;
}

static void copy_block(const struct sq *sq, uint16_t index, size_t block, struct send_wqe *wqe)
{
	memcpy(wqe->bytes + block * MLX5_SEND_WQE_BB,
	       sq->ring + ((index + block) & (sq->size - 1)) * MLX5_SEND_WQE_BB, MLX5_SEND_WQE_BB);
}

const char *wqe_read_send(const struct qp *qp, uint16_t index, struct send_wqe *wqe)
{
	size_t size;

	copy_block(&qp->sq, index, 0, wqe);
	wqe->opcode = (uint8_t)be32toh(wqe->control.opmod_idx_opcode);
	wqe->blocks = 1;
	wqe->data.count = 0;
	size = (size_t)(be32toh(wqe->control.qpn_ds) & 0xff) * SEGMENT_BYTES;
	if (size == 0 || size > MAX_SEND_WQE_BYTES)
		return "has an impossible size";
	for (; (size_t)wqe->blocks * MLX5_SEND_WQE_BB < size; wqe->blocks++)
		copy_block(&qp->sq, index, wqe->blocks, wqe);

	if ((uint16_t)(be32toh(wqe->control.opmod_idx_opcode) >> 8) != index)
		return "bears another index, so it is stale or was overwritten";
	if (be32toh(wqe->control.qpn_ds) >> 8 != qp->qpn)
		return "bears another QPN";
	if (wqe->opcode == MLX5_OPCODE_NOP)
		return NULL;
	if (wqe->opcode != MLX5_OPCODE_SEND && wqe->opcode != MLX5_OPCODE_SEND_IMM)
		return "has an opcode that UD lacks";
	if (size < sizeof(wqe->control) + sizeof(wqe->av) ||
	    !(be32toh(wqe->av.dqp_dct) & MLX5_EXTENDED_UD_AV))
		return "lacks a whole address vector";
	return read_data(wqe, size);
}

uint16_t wqe_read_receive(const struct rq *rq, uint16_t index, struct segments *data)
{
	const uint8_t *wqe = rq->ring + (size_t)(index & (rq->size - 1)) * rq->stride;
	const struct mlx5_wqe_srq_next_seg *link = (const void *)wqe;

	data->count = 0;
	for (size_t at = rq->linked ? sizeof(*link) : 0; at < rq->stride; at += SEGMENT_BYTES) {
		const struct segment segment = read_pointer(wqe + at);

		if (segment.lkey == MLX5_INVALID_LKEY)
			break;
		data->at[data->count++] = segment;
	}
	return rq->linked ? be16toh(link->next_wqe_index) : (uint16_t)(index + 1);
}
