/*
 * An mlx5 QP's rings, as mlx5dv lays them open. A stall's report reads them on any mlx5 adapter,
 * and direct.c works them in the provider's place.
 */
#ifndef UDGRAM_DEVICE_VERBS_MLX5_RINGS_H
#define UDGRAM_DEVICE_VERBS_MLX5_RINGS_H

#include <infiniband/mlx5dv.h>

#include "transport/device/device.h"

#define CQ_INDEX_MASK 0xffffffu

enum cq_record {
	CQ_RECORD_CONSUMED,
	CQ_RECORD_ARM
};

typedef int mlx5_open_fn(struct mlx5dv_obj *objects, uint64_t types);

struct cq_ring {
	uint8_t *first; /* a CQE of 128 bytes has its fields in its second half */
	uint32_t stride;
	uint32_t size; /* a power of two */
	volatile __be32 *record;
	uint8_t *doorbell_page;
	uint32_t number;
	/* Only the direct path keeps these. */
	uint32_t consumed;
	uint32_t wakeups;
};

/* What the direct path must know when a CQE names the WQE that starts at some block. */
struct posted_send {
	uint64_t id;
	uint32_t ordinal;
};

struct send_ring {
	uint8_t *blocks;
	uint32_t mask;
	uint32_t qpn;
	volatile __be32 *record;
	uint8_t *doorbell;
	uint32_t blueflame_size; /* of each of the register's two halves; zero if it has none */
	/* Only the direct path keeps these. */
	uint32_t doorbell_offset;
	uint32_t head; /* in blocks */
	uint32_t sends_posted;
	uint32_t sends_done;
	struct posted_send *posted;
};

/* A shared receive queue's WQE. The free ones form a list, whose last is never posted. */
struct receive_wqe {
	struct mlx5_wqe_srq_next_seg link;
	struct mlx5_wqe_data_seg data;
};

struct receive_ring {
	struct receive_wqe *wqes;
	volatile __be32 *record;
	uint32_t mask;
	uint32_t first_free;
	uint32_t last_free;
	uint32_t posted;
	uint32_t *slots; /* the rx_pool index behind each WQE; NULL if the provider has the ring */
};

struct mlx5_rings {
	mlx5_open_fn *open; /* NULL if they could not be opened, and then nothing else is set */
	struct send_ring send;
	struct cq_ring send_cq;
	struct cq_ring receive_cq;  /* for the direct path alone */
	uint32_t consumed_at_reset; /* earlier send CQEs name WQEs that are gone */
};

/*
 * Opens the send side, if libmlx5 is the QP's provider. From then on libmlx5 no longer purges the
 * send CQ at RESET, so whoever resets the QP must.
 */
void mlx5_rings_open(struct mlx5_rings *rings, struct ibv_qp *qp);
void mlx5_rings_close(struct mlx5_rings *rings);

/* Takes a new QP's rings over for the direct path. After false they are still the provider's. */
bool mlx5_rings_take(struct mlx5_rings *rings, struct receive_ring *receives, struct ibv_qp *qp);

/* How far from an address handle libmlx5 keeps its address vector. */
ptrdiff_t mlx5_vector_offset(mlx5_open_fn *open, struct ibv_ah *ah);

/* The QP is in RESET, and its send CQ has been emptied. */
void mlx5_rings_restart(struct mlx5_rings *rings);

/* Says why no completion has come for a signalled send. */
struct udg_adapter_state mlx5_rings_inspect(const struct mlx5_rings *rings);

static inline const volatile struct mlx5_cqe64 *cq_ring_at(const struct cq_ring *cq, uint32_t index)
{
	return (void *)(cq->first + (size_t)(index & (cq->size - 1)) * cq->stride);
}

/* The owner bit that hands a CQE to software flips with each lap of the ring. */
static inline bool cq_ring_is_ours(const struct cq_ring *cq, uint32_t index, uint8_t op_own)
{
	return (op_own & MLX5_CQE_OWNER_MASK) == ((index & cq->size) != 0) &&
	       op_own >> 4 != MLX5_CQE_INVALID;
}

static inline uint8_t *send_ring_at(const struct send_ring *ring, uint32_t block)
{
	return ring->blocks + (size_t)(block & ring->mask) * MLX5_SEND_WQE_BB;
}

#endif
