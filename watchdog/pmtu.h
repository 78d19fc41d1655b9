/*
 * Finds the largest packet that a path carries, by probing, in the manner of RFC 8899.
 *
 * A path starts at its ceiling, the least of what both ends and the route allow. A probe counts as
 * lost only if a small packet sent with it was answered, so a dead path is not taken for a narrow
 * one. Like the watchdog, this reads no clock and sends nothing.
 */
#ifndef UDGRAM_WATCHDOG_PMTU_H
#define UDGRAM_WATCHDOG_PMTU_H

#include <stdbool.h>
#include <stdint.h>

#define PMTU_FLOOR 256u /* every path is taken to carry this much */

struct pmtu {
	uint16_t limit; /* what probing has found, or zero while the ceiling holds */
	uint16_t probe; /* the size that is being tried, or zero */
	uint16_t high;	/* nothing larger is worth trying */
	uint8_t losses; /* of this probe, in a row */
	bool is_verifying;
};

static inline uint16_t pmtu_size(const struct pmtu *pmtu, uint16_t ceiling)
{
	return pmtu->limit && pmtu->limit < ceiling ? pmtu->limit : ceiling;
}

/* Checks that packets of a size that is in use still pass. If not, it searches from the floor. */
void pmtu_verify(struct pmtu *pmtu, uint16_t size);

/* Searches upwards, if the path is held below its ceiling. */
void pmtu_raise(struct pmtu *pmtu, uint16_t ceiling);

/* What became of the probe. Either may change the limit, and may name the next size to try. */
void pmtu_probe_passed(struct pmtu *pmtu, uint16_t ceiling);
void pmtu_probe_lost(struct pmtu *pmtu);

/* Gives up the search, and keeps what it has found. */
void pmtu_stop(struct pmtu *pmtu);

#endif
