#include "watchdog/failover.h"

#define FIRST_HOLD_MS 1000u
#define MAX_FLAPS 7u /* which makes the longest hold 64 s */

/* A path that has been good for this long starts again with a clean record. */
#define FORGIVE_MS 120000u

void failover_note_failure(struct path_record *record, uint32_t now_ms)
{
	if (now_ms - record->good_since_ms >= FORGIVE_MS)
		record->flaps = 0;
	if (record->flaps < MAX_FLAPS)
		record->flaps++;
}

void failover_note_recovery(struct path_record *record, uint32_t now_ms)
{
	record->good_since_ms = now_ms;
}

uint32_t failover_hold_ms(const struct path_record *record)
{
	return record->flaps ? FIRST_HOLD_MS << (record->flaps - 1) : 0;
}

static bool has_served_its_hold(const struct path_candidate *path, uint32_t now_ms)
{
	return now_ms - path->record.good_since_ms >= failover_hold_ms(&path->record);
}

uint32_t failover_choose(const struct path_candidate *paths, uint32_t count, uint32_t current,
			 uint32_t now_ms)
{
	const enum path_fitness held = current < count ? paths[current].fitness : FITNESS_NONE;
	uint32_t best = held == FITNESS_NONE ? count : current;

	for (uint32_t i = 0; i < count; i++) {
		const struct path_candidate *path = &paths[i];

		if (path->fitness == FITNESS_NONE ||
		    (held != FITNESS_NONE && path->fitness != FITNESS_GOOD) ||
		    (held == FITNESS_GOOD && !has_served_its_hold(path, now_ms)))
			continue;
		if (best == count || path->fitness > paths[best].fitness ||
		    (path->fitness == paths[best].fitness && path->rank < paths[best].rank))
			best = i;
	}
	return best;
}
