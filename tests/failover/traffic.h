/*
 * Numbered messages at a steady rate, and an account of those that arrive. It knows no transport,
 * so that the benchmark can measure another library with the same code.
 *
 * Each line of standard input is a command, and is answered with one line of JSON:
 *
 *   start, stop   sending
 *   mark          forget the longest gap so far
 *   status        nothing more
 *
 * The end of the input ends the program.
 */
#ifndef UDGRAM_TESTS_FAILOVER_TRAFFIC_H
#define UDGRAM_TESTS_FAILOVER_TRAFFIC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct traffic_ops {
	/* Sends message `number`, or returns false if there is no room for it now. */
	bool (*send)(void *transport, uint64_t number);
	/* Does whatever work there is, without waiting. */
	void (*process)(void *transport);
	/* Prints further members of the answer, each after a comma. It may be NULL. */
	void (*describe)(void *transport);
};

struct traffic {
	size_t size;   /* of a message; a multiple of 8 */
	uint64_t rate; /* messages a second */

	bool is_sending;
	uint64_t due_ns;
	uint64_t sent;

	uint8_t *seen; /* a bit for each number */
	uint64_t end;  /* one more than the highest number that has arrived */
	uint64_t received;
	uint64_t repeated;
	uint64_t reordered;
	uint64_t corrupt;
	uint64_t arrived_at_ns;
	uint64_t longest_gap_ns;
};

_Noreturn void traffic_fail(const char *what, const char *why);

/* Writes message `number`. Every word depends on the number and on its own place. */
void traffic_fill(const struct traffic *traffic, uint64_t *words, uint64_t number);

void traffic_count(struct traffic *traffic, const void *message, size_t length);

/* Runs until the input ends. `fd` is readable whenever the transport has work. */
void traffic_run(struct traffic *traffic, const struct traffic_ops *ops, void *transport, int fd);

#endif
