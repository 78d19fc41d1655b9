/* What every fuzz target is and uses. Beyond not crashing, each checks what its parser promises. */
#ifndef UDGRAM_TESTS_FUZZ_FUZZ_H
#define UDGRAM_TESTS_FUZZ_FUZZ_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <udgram.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define EXPECT(condition)                                                                          \
	((condition) ? (void)0                                                                     \
		     : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))

/* However bad the input that it quotes, a refusal is one line of text. */
static inline bool is_one_line(const struct udg_error *error)
{
	const size_t length = strnlen(error->message, sizeof(error->message));

	for (size_t i = 0; i < length; i++)
		if ((unsigned char)error->message[i] < ' ')
			return false;
	return length > 0 && length < sizeof(error->message);
}

#endif
