#include "tools/udperf/control/plan.h"

#include <string.h>

#include "tools/udperf/cli/option_table.h"
#include "tools/udperf/cli/parser.h"
#include "tools/udperf/support/json.h"
#include "tools/udperf/support/units.h"
#include "tools/udperf/support/util.h"

#define MEMORY_MAX (2048 * MEBIBYTE)

static bool travels(const struct option_spec *spec, enum command command)
{
	return spec->scope != SCOPE_OWN && option_applies(spec, command);
}

static bool is_default(const struct option_spec *spec, const struct options *options)
{
	return option_get(spec, options) == option_get(spec, &option_defaults);
}

json_t *plan_encode(const struct options *options)
{
	json_t *values = json_object();

	for (const struct option_spec *spec = option_table; spec->name; spec++) {
		if (travels(spec, options->command) && !is_default(spec, options))
			put_count(values, spec->name, option_get(spec, options));
	}
	return json_pack("{ss so}", "test", command_name(options->command), "options", values);
}

static bool take_value(const struct option_spec *spec, const json_t *value, struct options *options,
		       struct udg_error *error)
{
	const uint64_t number = (uint64_t)json_integer_value(value);

	if (!json_is_integer(value) || number < spec->min || number > spec->max)
		return fail(error, "the value for --%s is out of range", spec->name);
	if (is_default(spec, options))
		option_set(spec, options, number);
	return true;
}

static bool take_values(const json_t *values, struct options *options, struct udg_error *error)
{
	size_t taken = 0;

	for (const struct option_spec *spec = option_table; spec->name; spec++) {
		const json_t *value = json_object_get(values, spec->name);

		if (spec->scope == SCOPE_TEST)
			option_set(spec, options, option_get(spec, &option_defaults));
		if (!value || !travels(spec, options->command))
			continue;
		if (!take_value(spec, value, options, error))
			return false;
		taken++;
	}
	return taken == json_object_size(values) ||
	       fail(error, "the test sets an option that a client may not set on this server");
}

/* Generous: rings of the largest packets, and the pools that hold several whole messages. */
static uint64_t memory_needed(const struct options *options)
{
	return options->threads *
	       ((options->tx_depth + options->rx_depth) * 4 * KIBIBYTE + 12 * options->size);
}

static bool check_bounds(const struct options *options, struct udg_error *error)
{
	if (!options->duration_ns && !options->iterations)
		return fail(error, "the test has neither a duration nor a count");
	if (options->duration_ns > options->max_duration_ns)
		return fail(error,
			    "this server allows tests of up to %s; shorten -D, or start the "
			    "server with a longer --max-duration",
			    show_time(to_seconds(options->max_duration_ns)).text);
	if (memory_needed(options) > MEMORY_MAX)
		return fail(error,
			    "the test needs more than %s on the server; lower --threads, -s, "
			    "-t or -r",
			    show_bytes(MEMORY_MAX).text);
	return true;
}

bool plan_decode(const json_t *plan, struct options *options, struct udg_error *error)
{
	const char *test = get_text(plan, "test");

	if (strcmp(test, command_name(COMMAND_BW)) == 0)
		options->command = COMMAND_BW;
	else if (strcmp(test, command_name(COMMAND_LAT)) == 0)
		options->command = COMMAND_LAT;
	else
		return fail(error, "the test is neither bw nor lat");
	return take_values(json_object_get(plan, "options"), options, error) &&
	       options_check(options, error) && check_bounds(options, error);
}
