/*
 * What on_sent will say about a ring's plain datagrams, in the order of the ring:
 *
 *   reported ........... settled ........... written
 *       have their outcome       are in the ring
 *
 * They are kept apart from the ring's slots, which are used again before the application is told.
 */
#ifndef UDGRAM_RAIL_RECEIPTS_H
#define UDGRAM_RAIL_RECEIPTS_H

#include <stdbool.h>
#include <udgram.h>

struct receipts {
	struct udg_sent *entries; /* NULL if outcomes are not reported */
	uint32_t mask;
	uint32_t written;
	uint32_t settled;
	uint32_t reported;
};

int receipts_init(struct receipts *receipts, uint32_t tx_depth);
void receipts_fini(struct receipts *receipts);

static inline struct udg_sent *receipts_at(const struct receipts *receipts, uint32_t position)
{
	return &receipts->entries[position & receipts->mask];
}

static inline uint32_t receipts_room(const struct receipts *receipts)
{
	return receipts->mask + 1 - (receipts->written - receipts->reported);
}

static inline bool receipts_are_due(const struct receipts *receipts)
{
	return receipts->reported != receipts->settled;
}

/* Each is written as a success, so that a good completion need not touch it. */
static inline void receipts_add(struct receipts *receipts, udg_peer_id peer, void *cookie,
				uint32_t length)
{
	struct udg_sent *entry = receipts_at(receipts, receipts->written++);

	entry->size = sizeof(*entry);
	entry->outcome = UDG_OUTCOME_OK;
	entry->peer = peer;
	entry->cookie = cookie;
	entry->length = length;
	entry->error = 0;
}

/* Gives the oldest `count` that are in the ring their outcome. */
static inline void receipts_settle(struct receipts *receipts, uint32_t count,
				   enum udg_outcome outcome, int error)
{
	for (uint32_t i = 0; outcome != UDG_OUTCOME_OK && i < count; i++) {
		receipts_at(receipts, receipts->settled + i)->outcome = outcome;
		receipts_at(receipts, receipts->settled + i)->error = error;
	}
	receipts->settled += count;
}

/* Moves one that is in the ring ahead of the others, for it is to be settled out of turn. */
void receipts_promote(struct receipts *receipts, uint32_t position);

#endif
