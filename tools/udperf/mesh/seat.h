/* Where a rank stands, however it was started. */
#ifndef UDPERF_MESH_SEAT_H
#define UDPERF_MESH_SEAT_H

#include "tools/udperf/cli/options.h"

struct seat {
	uint32_t rank;
	uint32_t ranks;
	char leader_host[HOST_CAPACITY];
	uint16_t leader_port;
	char own_host[HOST_CAPACITY]; /* numeric; empty for the one that reaches the leader */
	uint16_t own_port;	      /* or zero */
	bool spans_machines;	      /* so a loopback address is of no use to some rank */
	bool beside_leader;	      /* it shares a terminal with the report */
};

#endif
