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

/* What a node has beside its first port, which is of the fabric's kind. */
enum node_rails {
	RAILS_WITH_UDP = 1 << 0,    /* a socket on its first address */
	RAILS_SECOND_PORT = 1 << 1, /* of the same kind, on the second network */
	RAILS_LISTED = 1 << 2	    /* the `rails` setting names them; a second port implies it */
};

/* Before app_start(). The quirks are the second port's and the socket's. */
void cluster_add_rails(struct node *node, uint32_t rails, const struct quirks *second,
		       const struct quirks *socket);

static inline struct node *cluster_node(uint32_t index)
{
	return container_of(fabric.machines[index], struct node, machine);
}

/* Runs until every application has sent all it had, has every outcome and has no fault open. */
void cluster_settle(uint64_t limit_ns);

#endif
