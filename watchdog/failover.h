/*
 * Which of a peer's paths should carry its messages. Like the watchdog, this is pure.
 *
 * Traffic leaves a path only for one that is known to work, and goes back to a better one only
 * after that has been good for a while: a second at first, and twice as long after each failure.
 */
#ifndef UDGRAM_WATCHDOG_FAILOVER_H
#define UDGRAM_WATCHDOG_FAILOVER_H

#include <stdbool.h>
#include <stdint.h>

/* Rounds in a row in which another path answers and this one does not, before it is left. */
#define FAILOVER_STRIKES 5u

/* How a path has behaved. Times are the low bits of a clock in milliseconds. */
struct path_record {
	uint32_t good_since_ms;
	uint8_t flaps;
};

/* From worst to best. */
enum path_fitness {
	FITNESS_NONE,	  /* it must not carry messages */
	FITNESS_UNREADY,  /* it has no address handle, or its rail is not working */
	FITNESS_DOUBTFUL, /* it has stopped answering */
	FITNESS_GOOD
};

struct path_candidate {
	enum path_fitness fitness;
	uint32_t rank; /* lower is preferred */
	struct path_record record;
};

/* A path that was good has failed, or one that was not has answered. */
void failover_note_failure(struct path_record *record, uint32_t now_ms);
void failover_note_recovery(struct path_record *record, uint32_t now_ms);

/* How long the path must be good before traffic returns to it. */
uint32_t failover_hold_ms(const struct path_record *record);

/* The index of the path to use, or `count` if none may be. `current` is `count` if none is. */
uint32_t failover_choose(const struct path_candidate *paths, uint32_t count, uint32_t current,
			 uint32_t now_ms);

#endif
