#include "transport/device/fault/plan.h"

#include <errno.h>
#include <stdlib.h>

#include "transport/device/fault/plan_state.h"
#include "transport/support/error.h"

static int load(struct fault_plan *plan, const char *text, uint64_t origin_ns,
		struct udg_error *error)
{
	struct fault_spec spec;
	const int result = fault_spec_parse(text, &spec, error);

	if (result < 0)
		return result;
	if (!fault_schedule_add(&plan->schedule, &spec, origin_ns))
		return error_set(
			error, -ENOSPC,
			"cannot schedule more than %u faults at once; wait until some have "
			"started",
			FAULT_RULES_MAX);
	if (spec.given & FAULT_BIT(FAULT_DROP))
		plan->drop_chance = spec.values[FAULT_DROP];
	if (spec.given & FAULT_BIT(FAULT_DUP))
		plan->dup_chance = spec.values[FAULT_DUP];
	if (spec.given & FAULT_BIT(FAULT_REORDER))
		plan->reorder_chance = spec.values[FAULT_REORDER];
	if (spec.given & FAULT_BIT(FAULT_DELAY))
		plan->delay_ns = spec.values[FAULT_DELAY];
	if (spec.given & FAULT_BIT(FAULT_REG_LIMIT))
		atomic_store(&plan->registration_limit, spec.values[FAULT_REG_LIMIT]);
	if (fault_plan_copies_packets(plan))
		atomic_store(&plan->needs_delay_line, true);
	return 0;
}

int fault_plan_create(const char *spec, uint64_t seed, struct clock clock, struct fault_plan **plan,
		      struct udg_error *error)
{
	struct fault_plan *created = calloc(1, sizeof(*created));
	int result;

	if (!created)
		return error_set(error, -ENOMEM, "out of memory");
	created->clock = clock;
	created->data_random = random_next(&seed);
	created->control_random = random_next(&seed);
	atomic_init(&created->registration_limit, UINT64_MAX);
	atomic_init(&created->refs, 1);
	fault_schedule_init(&created->schedule);
	result = load(created, spec, TIME_NEVER, error);
	if (result < 0) {
		free(created);
		return result;
	}
	*plan = created;
	return 0;
}

int fault_plan_add(struct fault_plan *plan, const char *spec, struct udg_error *error)
{
	return load(plan, spec, clock_now(plan->clock), error);
}

struct fault_plan *fault_plan_get(struct fault_plan *plan)
{
	atomic_fetch_add(&plan->refs, 1);
	return plan;
}

void fault_plan_put(struct fault_plan *plan)
{
	if (plan && atomic_fetch_sub(&plan->refs, 1) == 1)
		free(plan);
}

void fault_plan_await_firmware(const struct fault_plan *plan)
{
	uint64_t until_ns;

	if (plan->clock.virtual_ns)
		return;
	while ((until_ns = atomic_load(&plan->hung_until_ns)) > clock_now(plan->clock)) {
		const struct timespec until = { .tv_sec = (time_t)(until_ns / NS_PER_S),
						.tv_nsec = (long)(until_ns % NS_PER_S) };

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
	}
}

static bool happens(uint64_t *random, uint64_t chance)
{
	return chance && random_next(random) % FAULT_CERTAIN < chance;
}

struct packet_fate fault_plan_draw(struct fault_plan *plan, bool is_data)
{
	uint64_t *random = is_data ? &plan->data_random : &plan->control_random;
	struct packet_fate fate;

	fate.drop = happens(random, plan->drop_chance);
	fate.duplicate = happens(random, plan->dup_chance);
	fate.reorder = happens(random, plan->reorder_chance);
	return fate;
}
