/*
 * Causes faults, now or by schedule. What belongs to a port or a node changes in the fabric at
 * once. What belongs to QPs, CQs and contexts is logged for the processes that own them.
 */
#ifndef UDGRAM_TESTS_MLX5_FABRIC_FAULT_H
#define UDGRAM_TESTS_MLX5_FABRIC_FAULT_H

#include "tests/mlx5/fabric/fabric.h"

void fault_cause(const struct fault *fault);

/* `after` counts the node's sends, or milliseconds, from now. Fails if the schedule is full. */
bool fault_schedule(const struct fault *fault, enum trigger trigger, uint64_t after);
void fault_cause_due(void);

/* Reads this node's log from `*cursor`, which starts as its `faults_logged`. */
bool fault_next(uint64_t *cursor, struct fault *fault);

#endif
