#include "transport/queue/parking.h"

#include <errno.h>
#include <string.h>

void tx_ring_reset(struct tx_ring *ring)
{
	tx_ring_retire(ring, ring->posted, UDG_OUTCOME_UNKNOWN, -ECANCELED);
	ring->generation++;
	ring->trouble = 0;
}

static uint32_t abandoned_slot(const struct tx_store *store, uint32_t index)
{
	return (store->first_abandoned + index) & store->mask;
}

/* Sends from lent memory get their outcome last of all, since it frees the memory. */
static void settle_lent(struct tx_store *store)
{
	for (uint32_t i = 0; i < store->abandoned_count; i++) {
		struct tx_note *note = &store->notes[abandoned_slot(store, i)];

		if (note->owner) {
			tx_note_unpin(note);
			note->owner->retired(note->owner, UDG_OUTCOME_UNKNOWN, -ECANCELED);
			note->owner = NULL;
		}
	}
	list_remove(&store->parked);
}

static void destroyer_run(struct job *job)
{
	struct tx_store *store = container_of(job, struct tx_store, destroyer);
	struct device *device = store->domain->device;

	if (store->queue)
		device->ops->destroy_parked(device, store->queue);
	else
		domain_retire(store->domain);
}

static void destroyer_done(struct job *job, bool abandoned)
{
	struct tx_store *store = container_of(job, struct tx_store, destroyer);
	struct device *device = store->domain->device;

	if (!abandoned) {
		settle_lent(store);
		store->ring->context->stats.parked--;
	}
	if (store->queue)
		device->ops->release_parked(device, store->queue);
	for (uint32_t i = 0; i < store->abandoned_count; i++) {
		const uint32_t slot = abandoned_slot(store, i);

		if (store->notes[slot].kind != TX_KIND_EMPTY)
			ah_put(ah_of(&store->descs[slot]));
	}
	tx_store_put(store);
}

/* The note keeps its kind, which says whether the descriptor's path was counted. */
static void abandon_send(struct tx_ring *ring, uint64_t send)
{
	const struct tx_desc *desc = tx_desc_at(ring, send);
	struct tx_note *note = tx_note_at(ring, send);

	if (note->kind != TX_KIND_EMPTY)
		ah_of(desc)->refs++;
	if (note->kind == TX_KIND_PLAIN) {
		context_count_outcome(ring->context, UDG_OUTCOME_UNKNOWN, 1);
		return;
	}
	ring->noted--;
	if (note->owner && !(desc->flags & TX_GATHER)) {
		note->owner->retired(note->owner, UDG_OUTCOME_UNKNOWN, -ECANCELED);
		note->owner = NULL;
	}
}

void tx_ring_park(struct tx_ring *ring, struct parked_queue *queue)
{
	struct tx_store *store = ring->store;

	store->first_abandoned = tx_slot(ring, ring->tail);
	store->abandoned_count = (uint32_t)(ring->posted - ring->tail);
	for (; ring->tail != ring->posted; ring->tail++)
		abandon_send(ring, ring->tail);
	tx_ring_reset(ring);

	store->refs++;
	store->ring = ring;
	store->queue = queue;
	store->destroyer = (struct job){ .lane = JOB_LANE_TEARDOWN,
					 .run = destroyer_run,
					 .done = destroyer_done };
	list_append(&ring->parked_stores, &store->parked);
	ring->context->stats.parked++;
	worker_submit(ring->context->worker, &store->destroyer);
}

/* Gathered parts are copied in, because their keys may be those of a device that has gone. */
static void carry_over(struct tx_ring *ring, const struct tx_desc *desc, struct tx_note *note)
{
	const struct device_path *path =
		note->kind == TX_KIND_EMPTY ? ring->store->domain->device->self : desc->path;
	uint32_t length = desc->length;
	uint8_t *out = ring->write;

	for (uint32_t i = 0; i < note->extra.part_count; i++)
		length += note->extra.parts[i].length;
	if (length <= ring->mtu) {
		out = mempcpy(out, desc->data, desc->length);
		for (uint32_t i = 0; i < note->extra.part_count; i++)
			out = mempcpy(out, note->extra.parts[i].data, note->extra.parts[i].length);
	}
	tx_note_unpin(note);
	tx_note_at(ring, ring->head)->extra.immediate = note->extra.immediate;
	tx_ring_push(ring, path, out, desc->flags & ~(uint32_t)TX_GATHER, note->kind, note->owner);
	if (length > ring->mtu)
		tx_ring_cancel(ring, ring->head - 1, -EMSGSIZE);
}

void tx_ring_move(struct tx_ring *ring, struct tx_store *store)
{
	struct tx_store *old = ring->store;
	const uint32_t first = tx_slot(ring, ring->posted);
	const uint32_t count = (uint32_t)(ring->head - ring->posted);

	ring->head = ring->posted;
	ring->noted = 0;
	tx_ring_use_store(ring, store);
	for (uint32_t i = 0; i < count; i++) {
		const uint32_t slot = (first + i) & old->mask;

		carry_over(ring, &old->descs[slot], &old->notes[slot]);
	}
	tx_store_put(old);
}

static void drop_pins(struct tx_store *store)
{
	for (uint32_t slot = 0; slot <= store->mask; slot++)
		memset(store->notes[slot].pins, 0, sizeof(store->notes[slot].pins));
}

void tx_ring_drop_pins(struct tx_ring *ring)
{
	drop_pins(ring->store);
	list_for_each(node, &ring->parked_stores)
		drop_pins(container_of(node, struct tx_store, parked));
}

void tx_ring_fini(struct tx_ring *ring)
{
	list_for_each_safe(node, &ring->parked_stores)
		settle_lent(container_of(node, struct tx_store, parked));
	ring->posted = ring->head;
	tx_ring_retire(ring, ring->head, UDG_OUTCOME_FAILED, -ECANCELED);
	tx_store_put(ring->store);
	ring->store = NULL;
}
