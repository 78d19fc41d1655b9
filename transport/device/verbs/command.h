/*
 * How a CONTROL operation gets its verbs off the loop's thread. The first call writes the inputs
 * into verbs->command and returns verbs_command_ask(). A helper thread runs the function. The next
 * call finds verbs_command_is_back() true, collects the result and applies it.
 */
#ifndef UDGRAM_DEVICE_VERBS_COMMAND_H
#define UDGRAM_DEVICE_VERBS_COMMAND_H

#include "transport/device/verbs/state.h"

/* Returns DEVICE_NEEDS_COMMAND. */
int verbs_command_ask(struct verbs_state *verbs, verbs_command_fn *run, enum command_scope scope);

/* BLOCKING. As run_command() in struct device_ops. */
void verbs_command_run(struct device *device);

/* An operation is not called while its command runs, so a command that was asked for is done. */
static inline bool verbs_command_is_back(const struct verbs_state *verbs, verbs_command_fn *run)
{
	return verbs->command.run == run;
}

/* Returns what the function returned, and gives the queues back to the loop. */
int verbs_command_collect(struct verbs_state *verbs);

#endif
