/*
 * The UDGRAM_ variables, with which an operator overrides a program. A set-user-ID program sees
 * none of them, because its user must not be able to break it.
 */
#ifndef UDGRAM_SETTINGS_ENVIRONMENT_H
#define UDGRAM_SETTINGS_ENVIRONMENT_H

#include "transport/support/log.h"
#include <stdbool.h>

/* Starts `log` with the sink and levels of `config`, and then applies UDGRAM_LOG. */
int environment_start_log(const struct udg_config *config, struct clock clock, struct log *log,
			  struct udg_error *error);

/* Applies and logs each setting's variable. Strings then point into the environment. */
int environment_override(struct udg_config *config, struct log *log, struct udg_error *error);

/* Whether the setting has its value from a variable. */
bool environment_sets(const char *name);

/* UDGRAM_FAULT, or NULL if it is unset or empty. */
const char *environment_fault(void);

/* UDGRAM_FAULT_SEED, or 1. */
int environment_fault_seed(uint64_t *seed, struct udg_error *error);

#endif
