/*
 * Send doorbells. A register is plain memory here, so a ring is seen as a change in its contents.
 * The model leaves the contents alone, so that a test can read what was written.
 */
#ifndef UDGRAM_TESTS_MLX5_ADAPTER_DOORBELL_H
#define UDGRAM_TESTS_MLX5_ADAPTER_DOORBELL_H

#include "tests/mlx5/adapter/objects.h"

void doorbell_attach(struct qp *qp, uint32_t bfreg);
void doorbell_detach(struct qp *qp);

/* If the doorbell has rung, moves `sq.rung` up to the doorbell record. */
void doorbell_poll(struct qp *qp);

/* Starts the count again, and reports any send that was left without a doorbell. */
void doorbell_reset(struct qp *qp);

#endif
