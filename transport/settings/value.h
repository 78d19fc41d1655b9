/* A setting's value as people write it: reading it, and showing it in a form that reads back. */
#ifndef UDGRAM_SETTINGS_VALUE_H
#define UDGRAM_SETTINGS_VALUE_H

#include "transport/settings/table.h"

/* A stretch of a string, which need not end at a terminator. */
struct span {
	const char *start;
	size_t length;
};

/* `text` without the blanks around it. NULL counts as empty. */
struct span span_trimmed(const char *text);

/*
 * Stores the value that `text` spells, or leaves `config` alone and returns -EINVAL with a message
 * that calls the setting `label`. A string is not copied.
 */
int setting_parse(const struct setting *setting, const char *label, const char *text,
		  struct udg_config *config, struct udg_error *error);

/* Each of these lives to the end of the full expression. */
struct setting_text {
	char text[96];
};

/* Such as "250 ms" or "verbs". */
struct setting_text setting_show(const struct setting *setting, uint64_t value);

/* The same for what `config` holds, or "default" if it leaves the setting alone. */
struct setting_text setting_show_field(const struct setting *setting,
				       const struct udg_config *config);

/* Such as "1 ms to 1 h" or "auto, verbs or udp". */
struct setting_text setting_show_range(const struct setting *setting);

#endif
