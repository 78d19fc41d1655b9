/* What a launcher such as mpirun or srun tells its ranks, and passes between them, over PMIx. */
#ifndef UDPERF_MESH_LAUNCHER_H
#define UDPERF_MESH_LAUNCHER_H

#include "tools/udperf/mesh/rank.h"

bool launcher_is_present(void);

/* Fills in `rank`, `ranks` and `spans_machines`. After true, call launcher_leave(). */
bool launcher_enter(struct seat *seat, struct udg_error *error);

/*
 * Rank 0 publishes the leader's address and the others fetch it. This is no barrier, so a rank
 * that never starts holds up nobody.
 */
bool launcher_share_leader(struct seat *seat, uint64_t patience_ns, struct udg_error *error);

void launcher_leave(void);

#endif
