/* Carries out send WQEs. */
#ifndef UDGRAM_TESTS_MLX5_ADAPTER_SEND_H
#define UDGRAM_TESTS_MLX5_ADAPTER_SEND_H

#include "tests/mlx5/adapter/objects.h"

/* Sends, fails or flushes the QP's next WQE. Returns false if there is none, or if it must wait. */
bool send_next(struct qp *qp);

#endif
