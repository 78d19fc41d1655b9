/* The record of what a correct program never does. Anything left in it fails the run. */
#ifndef UDGRAM_TESTS_MLX5_FABRIC_MISUSE_H
#define UDGRAM_TESTS_MLX5_FABRIC_MISUSE_H

#include <stddef.h>
#include <stdint.h>

void misuse(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Empties the record into `text`, a line for each of the first few, and returns the count. */
uint32_t misuse_take(char *text, size_t size);

#endif
