/* An endpoint's faults: a plan for each rail. A plan outlives its device: a reopen is a cure. */
#ifndef UDGRAM_DEVICE_FAULT_PLAN_H
#define UDGRAM_DEVICE_FAULT_PLAN_H

#include <udgram.h>

#include "transport/support/clock.h"

struct fault_plan;

/*
 * Makes every rail's plan, and gives the first. `spec` may be empty. Its times count from the first
 * packet of data, in either direction and on any rail.
 */
int fault_plan_create(const char *spec, uint64_t seed, struct clock clock, struct fault_plan **plan,
		      struct udg_error *error);

struct fault_plan *fault_plan_of_rail(struct fault_plan *plan, uint32_t rail);

/* Says how many rails there are; until then, one. Fails if a fault names a rail past those. */
int fault_plan_set_rails(struct fault_plan *plan, uint32_t count, struct udg_error *error);

/* Adds faults whose times count from now. The caller then gives the endpoint a turn. */
int fault_plan_add(struct fault_plan *plan, const char *spec, struct udg_error *error);

/* Counted, on any thread: each fault device and each reopen in progress has a reference. */
struct fault_plan *fault_plan_get(struct fault_plan *plan);
void fault_plan_put(struct fault_plan *plan);

#endif
