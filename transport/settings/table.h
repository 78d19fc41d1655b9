/* Every tunable field of struct udg_config, once: its name, kind, range and default. */
#ifndef UDGRAM_SETTINGS_TABLE_H
#define UDGRAM_SETTINGS_TABLE_H

#include <udgram.h>

enum setting_kind {
	SETTING_NUMBER,
	SETTING_KEY, /* a number that people write in hexadecimal */
	SETTING_BYTES,
	SETTING_MICROSECONDS,
	SETTING_MILLISECONDS,
	SETTING_CHOICE, /* an enum, whose values index `words` */
	SETTING_FLAG,	/* the bit `flag` of udg_config.flags */
	SETTING_TEXT	/* a string of up to `max` characters */
};

/* Zero in the field is always allowed, and stands for `preset`. */
struct setting {
	const char *name;
	enum setting_kind kind;
	uint32_t
		flag; /* for a number, the flag that says that it is set, so that zero is a value */
	size_t offset;
	size_t width;
	uint64_t min;
	uint64_t max;
	uint64_t preset; /* zero if the default depends on the device or on other settings */
	const char *const *words;
};

/* Ends with a row whose name is NULL. */
extern const struct setting setting_table[];

/* Takes either case, and '-' for '_'. Returns NULL if there is no such setting. */
const struct setting *setting_find(const char *name);

/* How many letters must be added, dropped or changed to make `typed` into `name`. */
size_t setting_name_distance(const char *typed, const char *name);
const struct setting *setting_nearest(const char *typed);

/* The field of any kind but text. A flag is 0 or 1. */
uint64_t setting_get(const struct setting *setting, const struct udg_config *config);
void setting_put(const struct setting *setting, struct udg_config *config, uint64_t value);

const char *setting_get_text(const struct setting *setting, const struct udg_config *config);
void setting_put_text(const struct setting *setting, struct udg_config *config, const char *text);

#endif
