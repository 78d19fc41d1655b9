#include "tests/udperf/command_line.h"

#include <string.h>

#include "tests/support/test.h"
#include "tools/udperf/cli/parser.h"
#include "tools/udperf/support/util.h"

static bool parse_line(const char *line, struct options *options, struct udg_error *error)
{
	static char text[512];
	static char *words[64];
	char *rest = text;
	int count = 0;

	string_format(text, sizeof(text), "udperf %s", line);
	while ((words[count] = strtok_r(rest, " ", &rest)))
		count++;
	return options_parse(options, count, words, error);
}

struct options parsed(const char *line)
{
	struct options options;
	struct udg_error error;

	if (!parse_line(line, &options, &error))
		test_fail(__FILE__, __LINE__, "%s: %s", line, error.message);
	return options;
}

struct udg_error refusal(const char *line)
{
	struct options options;
	struct udg_error error;

	if (parse_line(line, &options, &error))
		test_fail(__FILE__, __LINE__, "%s: accepted", line);
	return error;
}
