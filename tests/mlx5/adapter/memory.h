/* Memory protection: what an lkey allows, and whether memory goes while a WQE points at it. */
#ifndef UDGRAM_TESTS_MLX5_ADAPTER_MEMORY_H
#define UDGRAM_TESTS_MLX5_ADAPTER_MEMORY_H

#include "tests/mlx5/adapter/wqe.h"

/* Returns where the segment is in this process, or records the misuse and returns NULL. */
uint8_t *memory_resolve(const struct qp *qp, const struct object *pd, const struct segment *segment,
			bool writing);

/* Call each of these before the memory goes. */
void memory_deregistering(const struct mr *mr);
void memory_unmapping(uint64_t start, uint64_t end);

#endif
