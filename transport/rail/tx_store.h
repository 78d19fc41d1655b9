/*
 * The memory behind one QP's send queue: its descriptors, and a bank of the arena for their bytes.
 * When the QP is replaced the store is parked with it, untouched until the hardware lets go.
 */
#ifndef UDGRAM_RAIL_TX_STORE_H
#define UDGRAM_RAIL_TX_STORE_H

#include "transport/memory/reg_pool.h"
#include "transport/rail/ah.h"

enum tx_kind {
	TX_KIND_PLAIN, /* one whole message, which needs only a count and perhaps a receipt */
	TX_KIND_OWNED,
	TX_KIND_CONTROL,
	TX_KIND_EMPTY /* no bytes, to ourselves: a probe, or the place of a send that failed */
};

/* What a slot holds beyond its descriptor. Plain sends never touch it. */
struct tx_note {
	enum tx_kind kind;
	struct tx_owner *owner;
	struct tx_extra extra;
	struct reg_chunk *pins[DEVICE_GATHER_MAX]; /* NULL for a part that needs none */
};

struct tx_store {
	struct domain *domain;
	uint32_t refs;
	uint32_t bank;
	uint32_t mask;
	struct tx_desc *descs;
	struct tx_note *notes;

	/* While it is parked. */
	struct list parked;
	struct job destroyer;
	struct parked_queue *queue; /* NULL if it went down with its whole device */
	int destroy_error;
	struct tx_ring *ring;
	uint32_t first_abandoned;
	uint32_t abandoned_count;
};

/* -EBUSY if every bank is with a parked queue. */
int tx_store_create(struct domain *domain, uint32_t depth, struct tx_store **store);
void tx_store_put(struct tx_store *store);

/* Lets the registrations behind a gathered send be evicted again. */
void tx_note_unpin(struct tx_note *note);

#endif
