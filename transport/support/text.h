/* Building text in a caller's buffer, with snprintf()'s rule for what does not fit. */
#ifndef UDGRAM_SUPPORT_TEXT_H
#define UDGRAM_SUPPORT_TEXT_H

#include "transport/support/util.h"

struct text {
	char *data; /* may be NULL if capacity is zero */
	size_t capacity;
	size_t length; /* needed so far, which may be more than fits */
};

struct text text_start(char *data, size_t capacity);
void text_printf(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);

/* Replaces control characters, so that quoted input cannot break or forge a line. */
void text_make_one_line(char *string);

struct size_text {
	char text[24];
};

/* Such as "4.2 MiB". The result lives to the end of the full expression. */
struct size_text size_text(uint64_t bytes);

#endif
