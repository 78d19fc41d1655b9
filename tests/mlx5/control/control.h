/* Drives the adapter model from a test that runs under tests/mlx5/run. Link mlx5_control. */
#ifndef UDGRAM_TESTS_MLX5_CONTROL_CONTROL_H
#define UDGRAM_TESTS_MLX5_CONTROL_CONTROL_H

#include <stddef.h>

#include "tests/mlx5/fabric/fabric.h"

/*
 * Causes or schedules a fault, in mlx5-ctl's words: mlx5_fault("--qpn %u stick reset", qpn).
 * It holds for whatever is posted after the call. If the words are wrong, says why on stderr and
 * returns false.
 */
bool mlx5_fault(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* One of the counters of a port on the caller's node. */
uint64_t mlx5_counter(uint32_t port, enum counter counter);

/* Takes the misuse recorded so far, which then no longer fails the run. Returns how much. */
uint32_t mlx5_take_misuse(char *text, size_t size);

#endif
