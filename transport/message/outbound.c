#include "transport/message/outbound.h"

#include "transport/support/copy.h"

/* With on_sent each message in a bundle needs a receipt, so their number is bounded. */
#define BUNDLE_MAX_RECEIPTS 128u

/* Below this, copying into the ring costs less than one more entry in a gather list. */
#define GATHER_MIN 512u

void *outbound_pool_alloc(struct outbound_pool *pool, size_t bytes)
{
	void *block = heap_alloc(pool->heap, bytes);

	pool->starved |= !block;
	return block;
}

void outbound_pool_free(struct outbound_pool *pool, void *block)
{
	heap_free(pool->heap, block);
	pool->peers->context->writable_due |= pool->starved;
	pool->starved = false;
}

/* ---- Ending ----------------------------------------------------------------------------- */

static enum udg_outcome outcome_of(const struct outbound *outbound)
{
	if (!outbound->error)
		return UDG_OUTCOME_OK;
	return outbound->may_have_left ? UDG_OUTCOME_UNKNOWN : UDG_OUTCOME_FAILED;
}

static void return_regions(const struct outbound *outbound)
{
	for (uint32_t i = 0; i < outbound->part_count && outbound->pool->registrations; i++)
		if (outbound->parts[i].region)
			reg_pool_return(outbound->parts[i].region);
}

void outbound_discard(struct outbound *outbound)
{
	return_regions(outbound);
	heap_free(outbound->pool->heap, outbound);
}

static void finish_if_done(struct outbound *outbound)
{
	struct outbound_pool *pool = outbound->pool;

	if (outbound->queued || outbound->in_ring)
		return;
	return_regions(outbound);
	context_count_outcome(pool->peers->context, outcome_of(outbound), outbound->count);
	if (pool->reports_outcomes)
		list_append(&pool->finished, &outbound->link);
	else
		outbound_pool_free(pool, outbound);
}

static void packet_retired(struct tx_owner *owner, enum udg_outcome outcome, int error)
{
	struct outbound *outbound = container_of(owner, struct outbound, owner);

	outbound->may_have_left |= outcome != UDG_OUTCOME_FAILED;
	/* A reliable packet that is lost is sent again; only the peer's word decides. */
	if (!outbound->is_reliable && !outbound->error)
		outbound->error = error;
	outbound->in_ring--;
	finish_if_done(outbound);
}

void outbound_release(struct outbound *outbound, int error)
{
	if (!outbound->error)
		outbound->error = error;
	outbound->queued = false;
	finish_if_done(outbound);
}

bool outbound_pool_next_outcome(struct outbound_pool *pool, struct udg_sent *sent)
{
	struct outbound *outbound;

	if (list_is_empty(&pool->finished))
		return false;
	outbound = container_of(pool->finished.next, struct outbound, link);
	*sent = (struct udg_sent){
		.size = sizeof(*sent),
		.outcome = outcome_of(outbound),
		.peer = outbound->peer,
		.cookie = outbound->receipts[outbound->reported].cookie,
		.length = outbound->receipts[outbound->reported].length,
		.error = outbound->error,
	};
	if (++outbound->reported == outbound->count) {
		list_remove(&outbound->link);
		outbound_pool_free(pool, outbound);
	}
	return true;
}

/* ---- Creating --------------------------------------------------------------------------- */

/* One block holds the struct, its parts, its receipts and its bytes, in that order. */
static struct outbound *allocate(struct outbound_pool *pool, uint32_t part_count,
				 uint32_t receipt_count, uint32_t byte_count)
{
	const size_t receipts_at =
		sizeof(struct outbound) + part_count * sizeof(struct outbound_part);
	const size_t bytes_at =
		receipts_at + (pool->reports_outcomes ? receipt_count * sizeof(struct receipt) : 0);
	struct outbound *outbound = outbound_pool_alloc(pool, bytes_at + byte_count);

	if (!outbound)
		return NULL;
	*outbound = (struct outbound){
		.owner.retired = packet_retired,
		.pool = pool,
		.queued = true,
		.footprint = (uint32_t)bytes_at,
		.receipts =
			pool->reports_outcomes ? (void *)((uint8_t *)outbound + receipts_at) : NULL,
		.bytes = (uint8_t *)outbound + bytes_at,
		.part_count = part_count,
	};
	outbound->parts[0] =
		(struct outbound_part){ .data = outbound->bytes, .length = byte_count };
	return outbound;
}

uint8_t *outgoing_copy(uint8_t *out, const struct udg_outgoing *message)
{
	out = copy_bytes(out, message->data, message->length);
	for (uint32_t i = 0; i < message->iov_count; i++)
		out = copy_bytes(out, message->iov[i].iov_base, message->iov[i].iov_len);
	return out;
}

static struct outbound_part refer_to(const struct outbound *outbound, const void *data,
				     size_t length)
{
	struct outbound_part part = { .data = data, .length = (uint32_t)length };

	if (outbound->storage == OUTBOUND_LENT && length)
		part.region = reg_pool_borrow(outbound->pool->registrations, data, length);
	return part;
}

struct outbound *outbound_create(struct outbound_pool *pool, const struct udg_outgoing *message,
				 uint32_t length, enum outbound_storage storage)
{
	const bool copies = storage == OUTBOUND_COPIED;
	struct outbound *outbound =
		allocate(pool, copies ? 1 : 1 + message->iov_count, 1, copies ? length : 0);

	if (!outbound)
		return NULL;
	outbound->peer = message->peer;
	outbound->storage = storage;
	outbound->is_reliable = message->flags & UDG_SEND_RELIABLE;
	outbound->has_immediate = message->flags & UDG_SEND_IMMEDIATE;
	outbound->immediate = message->immediate;
	outbound->footprint += length;
	outbound->length = length;
	outbound->count = 1;
	if (outbound->receipts)
		outbound->receipts[0] = (struct receipt){ message->cookie, length };
	if (copies) {
		outgoing_copy(outbound->bytes, message);
		return outbound;
	}
	outbound->parts[0] = refer_to(outbound, message->data, message->length);
	for (uint32_t i = 0; i < message->iov_count; i++)
		outbound->parts[1 + i] =
			refer_to(outbound, message->iov[i].iov_base, message->iov[i].iov_len);
	return outbound;
}

struct outbound *outbound_create_bundle(struct outbound_pool *pool, udg_peer_id peer,
					bool is_reliable, uint32_t capacity)
{
	struct outbound *bundle = allocate(pool, 1, BUNDLE_MAX_RECEIPTS, capacity);

	if (!bundle)
		return NULL;
	bundle->peer = peer;
	bundle->is_reliable = is_reliable;
	bundle->is_bundle = true;
	bundle->footprint += capacity;
	bundle->capacity = capacity;
	bundle->max_count = bundle->receipts ? BUNDLE_MAX_RECEIPTS : UINT32_MAX;
	return bundle;
}

void bundle_add(struct outbound *bundle, const struct udg_outgoing *message, uint32_t length)
{
	outgoing_copy(wire_put16(bundle->bytes + bundle->length, (uint16_t)length), message);
	if (bundle->receipts)
		bundle->receipts[bundle->count] = (struct receipt){ message->cookie, length };
	bundle->length += WIRE_PACKED_PREFIX_SIZE + length;
	bundle->count++;
}

/* ---- Making packets --------------------------------------------------------------------- */

bool outbound_plan(struct outbound *outbound, const struct peer *peer)
{
	const struct peers *peers = outbound->pool->peers;
	const uint32_t room = outbound_room(peers, peer, outbound->is_reliable);
	uint32_t fewest;

	if (outbound->packets)
		return outbound->stride + (outbound->packets > 1 ? WIRE_FRAGMENT_SIZE : 0) <= room;
	if (!outbound->is_bundle && outbound->length > peer->max_message_size)
		return false;
	outbound->capacity = 0; /* a bundle takes no more */
	if (outbound->length <= room) {
		outbound->packets = 1;
		outbound->stride = outbound->length;
		return true;
	}
	if (outbound->is_bundle || peers->config.raw)
		return false;
	/* As equal as they can be, so that the fragments of a run of messages can share trains. */
	fewest = wire_fragment_count(outbound->length, room - WIRE_FRAGMENT_SIZE);
	outbound->stride = MAX((outbound->length + fewest - 1) / fewest, WIRE_MIN_STRIDE);
	outbound->packets = wire_fragment_count(outbound->length, outbound->stride);
	outbound->message_id = ++outbound->pool->last_message;
	return true;
}

/* The pieces of its parts that make up one packet. Returns how many there are. */
static uint32_t slice(const struct outbound *outbound, uint32_t index, struct outbound_part *pieces)
{
	uint32_t offset = index * outbound->stride;
	uint32_t left = MIN(outbound->stride, outbound->length - offset);
	uint32_t count = 0;

	for (const struct outbound_part *part = outbound->parts; left; part++) {
		if (offset >= part->length) {
			offset -= part->length;
			continue;
		}
		pieces[count] = (struct outbound_part){ .data = part->data + offset,
							.length = MIN(left, part->length - offset),
							.region = part->region };
		left -= pieces[count++].length;
		offset = 0;
	}
	return count;
}

/* Has the device read `piece` where it lies, if it can. */
static bool gather(const struct outbound *outbound, const struct outbound_part *piece,
		   struct tx_note *note)
{
	const struct device *device = context_device(outbound->pool->peers->context);
	const uint32_t next = note->extra.part_count;
	uint32_t key = 0;

	if (next == MIN(device->limits.max_parts, DEVICE_GATHER_MAX))
		return false;
	note->pins[next] = piece->region ? reg_pool_pin(piece->region, piece->data, &key) : NULL;
	if (!note->pins[next] && (outbound->storage != OUTBOUND_COPIED ||
				  device->caps.pins_memory || piece->length < GATHER_MIN))
		return false;
	note->extra.parts[next] = (struct tx_part){ piece->data, piece->length, key };
	note->extra.part_count++;
	return true;
}

/* Gathered parts follow the ring's bytes, so every piece before one that is copied is copied. */
static uint8_t *write_payload(const struct outbound *outbound, uint32_t index, uint8_t *out,
			      struct tx_note *note)
{
	struct outbound_part pieces[1 + UDG_IOV_MAX];
	const uint32_t count = slice(outbound, index, pieces);
	uint32_t copied = 0;

	for (uint32_t i = 0; i < count; i++) {
		if (gather(outbound, &pieces[i], note))
			continue;
		tx_note_unpin(note);
		for (; copied <= i; copied++)
			out = copy_bytes(out, pieces[copied].data, pieces[copied].length);
	}
	return out;
}

static uint8_t *write_headers(const struct outbound *outbound, const struct peer *peer,
			      uint32_t index, const struct wire_reliable *reliable, uint8_t *out)
{
	const bool is_fragment = outbound->packets > 1;
	const enum wire_type whole_type = outbound->is_bundle ? WIRE_PACKED : WIRE_DATA;
	const uint32_t type =
		(is_fragment ? WIRE_FRAGMENT : whole_type) | (reliable ? WIRE_TYPE_RELIABLE : 0);

	out = wire_put_header(out, outbound->pool->peers->header, (uint8_t)type,
			      peer_destination(peer));
	if (reliable)
		out = wire_put_reliable(out, reliable);
	if (is_fragment)
		out = wire_put_fragment(
			out, &(struct wire_fragment){ .message = outbound->message_id,
						      .length = outbound->length,
						      .index = index,
						      .stride = (uint16_t)outbound->stride });
	return out;
}

void outbound_emit(struct outbound *outbound, const struct peer *peer, uint32_t index,
		   const struct wire_reliable *reliable)
{
	const struct peers *peers = outbound->pool->peers;
	struct udg_stats *stats = &peers->context->stats;
	struct tx_ring *ring = peers->ring;
	struct tx_note *note = tx_note_at(ring, ring->head);
	uint8_t *out = ring->write;
	uint32_t flags = outbound->has_immediate ? TX_IMMEDIATE : 0;

	if (!peers->config.raw)
		out = write_headers(outbound, peer, index, reliable, out);
	out = write_payload(outbound, index, out, note);
	note->extra.immediate = outbound->immediate;
	if (note->extra.part_count)
		flags |= TX_GATHER;
	if (outbound->storage == OUTBOUND_LENT)
		(*(flags & TX_GATHER ? &stats->tx_zero_copy : &stats->tx_zero_copy_copied))++;
	stats->tx_packets++;
	outbound->in_ring++;
	tx_ring_push(ring, &peer->path->device, out, flags, TX_KIND_OWNED, &outbound->owner);
}
