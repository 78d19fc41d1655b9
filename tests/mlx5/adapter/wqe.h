/* Reads work queue entries out of the program's rings. */
#ifndef UDGRAM_TESTS_MLX5_ADAPTER_WQE_H
#define UDGRAM_TESTS_MLX5_ADAPTER_WQE_H

#include "tests/mlx5/adapter/objects.h"

enum {
	MAX_SEND_WQE_BYTES = 1024,
	MAX_RECEIVE_WQE_BYTES = 512,
	SEGMENT_BYTES = 16,
	MAX_SEGMENTS = MAX_SEND_WQE_BYTES / SEGMENT_BYTES,
};

struct segment {
	uint64_t address;
	uint32_t length, lkey;
	bool is_inline; /* the address is then within the copy of the WQE */
};

struct segments {
	uint32_t count;
	struct segment at[MAX_SEGMENTS];
};

struct send_wqe {
	union {
		struct {
			struct mlx5_wqe_ctrl_seg control;
			struct mlx5_wqe_av av;
		};
		uint8_t bytes[MAX_SEND_WQE_BYTES];
	};
	uint8_t opcode;
	uint16_t blocks;
	struct segments data;
};

/* Returns what is wrong with the WQE, or NULL. `blocks` is set either way. */
const char *wqe_read_send(const struct qp *qp, uint16_t index, struct send_wqe *wqe);

/* Returns the index of the WQE that follows. */
uint16_t wqe_read_receive(const struct rq *rq, uint16_t index, struct segments *data);

static inline uint16_t rq_posted(const struct rq *rq)
{
	return rq->size ? (uint16_t)(record_read(rq->record) - rq->taken) : 0;
}

#endif
