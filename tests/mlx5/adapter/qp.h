/* A UD QP's states: the changes that software may ask for, and the one that an error forces. */
#ifndef UDGRAM_TESTS_MLX5_ADAPTER_QP_H
#define UDGRAM_TESTS_MLX5_ADAPTER_QP_H

#include "tests/mlx5/adapter/objects.h"

/* Returns 0 or the errno that the kernel would give. */
int qp_modify(struct qp *qp, const struct ib_uverbs_modify_qp *request);

void qp_enter_error(struct qp *qp);

/* For an error that no CQE can report: the QP goes to ERR, and raises IBV_EVENT_QP_FATAL. */
void qp_fail(struct qp *qp);

static inline bool qp_is_receiving(const struct qp *qp)
{
	return qp->state == IBV_QPS_RTR || qp->state == IBV_QPS_RTS || qp->state == IBV_QPS_SQE;
}

#endif
