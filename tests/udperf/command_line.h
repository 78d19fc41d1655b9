#ifndef UDGRAM_TESTS_UDPERF_COMMAND_LINE_H
#define UDGRAM_TESTS_UDPERF_COMMAND_LINE_H

#include "tools/udperf/cli/options.h"

/* The options of a command line whose words are parted by spaces. Texts last until the next. */
struct options parsed(const char *line);

/* Why a command line is refused. */
struct udg_error refusal(const char *line);

#endif
