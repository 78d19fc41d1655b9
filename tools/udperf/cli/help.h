#ifndef UDPERF_CLI_HELP_H
#define UDPERF_CLI_HELP_H

#include "tools/udperf/cli/options.h"

/* COMMAND_COUNT gives the overview, with the options of bw. */
void help_print(enum command command);

#endif
