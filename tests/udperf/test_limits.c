/* udperf's own options are checked against the library's table of settings. */
#include "tests/support/test.h"
#include "tools/udperf/cli/config.h"
#include "tools/udperf/cli/option_table.h"
#include "transport/settings/settings.h"

TEST(the_library_accepts_both_limits_of_every_option)
{
	for (const struct option_spec *spec = option_table; spec->name; spec++) {
		for (int is_max = 0; spec->kind >= OPTION_NUMBER && is_max < 2; is_max++) {
			struct options options = option_defaults;
			struct settings settings;
			struct udg_config config;
			struct udg_error error;
			struct log log;

			option_set(spec, &options, is_max ? spec->max : spec->min);
			config = config_from_options(&options);
			if (settings_load(&settings, &config, (struct clock){ 0 }, &log, &error) <
			    0)
				test_fail(__FILE__, __LINE__, "--%s: %s", spec->name,
					  error.message);
			test_pass();
		}
	}
}
