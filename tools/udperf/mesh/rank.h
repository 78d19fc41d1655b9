/* One rank of a mesh. leader.h describes what it and rank 0 say to each other. */
#ifndef UDPERF_MESH_RANK_H
#define UDPERF_MESH_RANK_H

#include "tools/udperf/mesh/seat.h"

/* Returns the exit status. */
int rank_run(const struct options *options, const struct seat *seat);

#endif
