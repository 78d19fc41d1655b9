#include "transport/device/verbs/command.h"

#include "transport/device/verbs/events.h"

int verbs_command_ask(struct verbs_state *verbs, verbs_command_fn *run, enum command_scope scope)
{
	verbs->command.run = run;
	verbs->command.scope = scope;
	return DEVICE_NEEDS_COMMAND;
}

void verbs_command_run(struct device *device)
{
	struct verbs_state *verbs = verbs_of(device);

	verbs->command.result = verbs->command.run(verbs);
}

int verbs_command_collect(struct verbs_state *verbs)
{
	const bool had_queues = verbs_queues_are_away(verbs);

	verbs->command.run = NULL;
	verbs->command.scope = COMMAND_BESIDE_TRAFFIC;
	if (had_queues) {
		if (verbs_arm(&verbs->device, verbs->events.armed) < 0)
			verbs_raise(verbs, DEVICE_EVENT_CQ_ERROR);
		/* Completions that arrived meanwhile will raise no wake-up, so ask for a poll. */
		verbs->device.deadline_ns = 0;
	}
	return verbs->command.result;
}
