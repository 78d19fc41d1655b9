#include "tools/udperf/support/util.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void string_format(char *text, size_t capacity, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, capacity, format, arguments);
	va_end(arguments);
}

void string_append(char *text, size_t capacity, const char *format, ...)
{
	const size_t used = strlen(text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text + used, capacity - used, format, arguments);
	va_end(arguments);
}
