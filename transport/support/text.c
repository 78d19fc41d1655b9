#include "transport/support/text.h"

#include <stdarg.h>
#include <stdio.h>

struct text text_start(char *data, size_t capacity)
{
	if (capacity)
		data[0] = '\0';
	return (struct text){ .data = data, .capacity = capacity };
}

void text_printf(struct text *text, const char *format, ...)
{
	const size_t room = text->capacity - MIN(text->length, text->capacity);
	va_list args;
	int needed;

	va_start(args, format);
	needed = vsnprintf(room ? text->data + text->length : NULL, room, format, args);
	va_end(args);
	if (needed > 0)
		text->length += (size_t)needed;
}

void text_make_one_line(char *string)
{
	for (; *string; string++)
		if ((unsigned char)*string < ' ' || *string == '\x7f')
			*string = '?';
}

struct size_text size_text(uint64_t bytes)
{
	static const char *const units[] = { "bytes", "KiB", "MiB", "GiB", "TiB" };
	struct size_text result;
	uint64_t scale = 1;
	size_t unit = 0;

	while (bytes / scale >= 1024 && unit + 1 < ARRAY_SIZE(units)) {
		scale *= 1024;
		unit++;
	}
	(void)snprintf(result.text, sizeof(result.text), "%.*f %s", bytes % scale ? 1 : 0,
		       (double)bytes / (double)scale, units[unit]);
	return result;
}
