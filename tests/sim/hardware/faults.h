/* Starting and ending a machine's faults. */
#ifndef UDGRAM_TESTS_SIM_HARDWARE_FAULTS_H
#define UDGRAM_TESTS_SIM_HARDWARE_FAULTS_H

#include "tests/sim/hardware/fabric.h"

/* A duration: until the recovery step that cures it, or until fault_end(). */
#define FOR_GOOD (1000000 * NS_PER_S)

void fault_start(struct machine *machine, enum fault fault, uint64_t duration_ns);
void fault_end(struct machine *machine, enum fault fault);

static inline bool fault_is_of_one_qp(enum fault fault)
{
	return fault <= FAULT_CQ_ERROR;
}

#endif
