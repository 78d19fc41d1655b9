#include "transport/support/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "transport/support/text.h"

void error_format(struct udg_error *error, const char *format, ...)
{
	const int saved_errno = errno;
	va_list args;

	if (!error)
		return;
	va_start(args, format);
	(void)vsnprintf(error->message, sizeof(error->message), format, args);
	va_end(args);
	text_make_one_line(error->message);
	errno = saved_errno;
}

const char *error_text(int code)
{
	const char *text = strerrordesc_np(abs(code));

	return text ? text : "Unknown error";
}
