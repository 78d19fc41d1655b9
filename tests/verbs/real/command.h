/* Other programs, run beside the nodes of a test. Their shell sees the UDGRAM_TEST_* variables. */
#ifndef UDGRAM_TESTS_VERBS_REAL_COMMAND_H
#define UDGRAM_TESTS_VERBS_REAL_COMMAND_H

#include <sys/types.h>

#include "tests/support/node.h"

/* It is given a minute at most, so that a test that fails leaves nothing running. */
pid_t command_start(const char *line);

/* True once, when it has ended. That must be with status zero. */
bool command_has_ended(pid_t command);

/* Runs the nodes until it ends. */
void command_run(const char *line);

/* Fails unless this is a guest's own network, which a test may break. */
void require_disposable_network(void);

#endif
