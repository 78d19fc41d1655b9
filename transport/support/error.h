/* The sentence that goes with a negative errno. */
#ifndef UDGRAM_SUPPORT_ERROR_H
#define UDGRAM_SUPPORT_ERROR_H

#include <udgram.h>

#include "transport/support/util.h"

/* Writes the sentence into `error`, which may be NULL. Control characters become '?'. */
void error_format(struct udg_error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* For `return error_set(error, -EINVAL, ...)`. It keeps errno, so `code` may be -errno. */
#define error_set(error, code, ...) (error_format(error, __VA_ARGS__), (code))

/* strerror() for an errno of either sign, safe on any thread. */
const char *error_text(int code);

#endif
