/* A whole simulation: a fabric, its nodes and their applications. There is one at a time. */
#ifndef UDGRAM_TESTS_SIM_CLUSTER_H
#define UDGRAM_TESTS_SIM_CLUSTER_H

#include "tests/sim/hardware/faults.h"
#include "tests/sim/software/app.h"
#include "tests/sim/software/monitor.h"

/* As strict as a ConnectX, with a small MTU so that runs are cheap. */
extern const struct quirks usual_quirks;

void cluster_begin(uint64_t seed, enum fabric_kind kind);

/* Closes every process, checking each one's last accounts, and frees the world. */
void cluster_end(void);

/* A node with small pools and the default time-outs. Change what you need, then app_start(). */
struct node *cluster_add(const struct quirks *quirks);

static inline struct node *cluster_node(uint32_t index)
{
	return container_of(fabric.machines[index], struct node, machine);
}

/* Runs until every application has sent all it had, has every outcome and has no fault open. */
void cluster_settle(uint64_t limit_ns);

#endif
