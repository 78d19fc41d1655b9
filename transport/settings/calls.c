/* The public calls that change a struct udg_config before it is opened. */
#include <errno.h>

#include "transport/settings/environment.h"
#include "transport/settings/value.h"
#include "transport/support/error.h"
#include "transport/support/sized.h"

#define CONFIG_NAME "udg_config"

int udg_config_set(struct udg_config *config, const char *name, const char *value,
		   struct udg_error *error)
{
	const struct setting *setting;
	struct udg_config ours;
	int result = sized_read(&ours, sizeof(ours), config, CONFIG_NAME, error);

	if (result < 0)
		return result;
	if (!name)
		return error_set(error, -EINVAL, "udg_config_set() needs the name of a setting");
	setting = setting_find(name);
	if (!setting)
		return error_set(error, -ENOENT, "\"%.80s\" is not a setting; the nearest is %s",
				 name, setting_nearest(name)->name);
	if (setting->offset + setting->width > config->size)
		return error_set(error, -E2BIG,
				 "the program's udg_config is too old to hold %s; rebuild the "
				 "program, or use the setting's UDGRAM_ variable",
				 setting->name);
	if ((result = setting_parse(setting, setting->name, value, &ours, error)) < 0)
		return result;
	return sized_write(config, &ours, sizeof(ours), CONFIG_NAME, error);
}

int udg_config_apply_environment(struct udg_config *config, struct udg_error *error)
{
	struct udg_config ours;
	struct log log;
	int result;

	if ((result = sized_read(&ours, sizeof(ours), config, CONFIG_NAME, error)) < 0 ||
	    (result = environment_start_log(&ours, (struct clock){ 0 }, &log, error)) < 0 ||
	    (result = environment_override(&ours, &log, error)) < 0)
		return result;
	return sized_write(config, &ours, sizeof(ours), CONFIG_NAME, error);
}
