#include "transport/rail/tx_store.h"

#include <errno.h>
#include <stdlib.h>

/* A post ends where the slots wrap. A short ring gets spare ones, so that few bursts meet that. */
#define ROOMY_SLOTS 512u

static void destroy(struct tx_store *store)
{
	free(store->descs);
	free(store->notes);
	free(store);
}

int tx_store_create(struct domain *domain, uint32_t depth, struct tx_store **store)
{
	const uint32_t bank = (uint32_t)__builtin_ctz(~domain->busy_banks);
	const uint32_t slots = round_up_pow2(MAX(depth, MIN(4 * depth, ROOMY_SLOTS)));
	struct tx_store *created;

	if (bank >= domain->arena.bank_count)
		return -EBUSY;
	created = calloc(1, sizeof(*created));
	if (!created)
		return -ENOMEM;
	created->descs = calloc(slots, sizeof(*created->descs));
	created->notes = calloc(slots, sizeof(*created->notes));
	if (!created->descs || !created->notes) {
		destroy(created);
		return -ENOMEM;
	}
	created->domain = domain_get(domain);
	created->refs = 1;
	created->bank = bank;
	created->mask = slots - 1;
	list_init(&created->parked);
	domain->busy_banks |= 1u << bank;
	*store = created;
	return 0;
}

void tx_store_put(struct tx_store *store)
{
	if (--store->refs)
		return;
	store->domain->busy_banks &= ~(1u << store->bank);
	domain_put(store->domain);
	destroy(store);
}

void tx_note_unpin(struct tx_note *note)
{
	for (uint32_t i = 0; i < note->extra.part_count; i++)
		if (note->pins[i])
			reg_pool_unpin(note->pins[i]);
	note->extra.part_count = 0;
}
