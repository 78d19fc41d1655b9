/* Places arriving packets in posted receives. */
#ifndef UDGRAM_TESTS_MLX5_ADAPTER_RECEIVE_H
#define UDGRAM_TESTS_MLX5_ADAPTER_RECEIVE_H

#include "tests/mlx5/adapter/objects.h"
#include "tests/mlx5/fabric/link.h"

void receive_packet(const struct packet *packet);

/* Flushes the receives of a QP in ERR. An SRQ keeps its own. */
void receive_flush(struct qp *qp);

#endif
