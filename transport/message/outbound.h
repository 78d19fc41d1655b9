/*
 * A message that needs more than a slot in the ring: it waits for its peer, spans several packets,
 * shares one with others, may be sent again, lends its memory, or has its outcome reported.
 */
#ifndef UDGRAM_MESSAGE_OUTBOUND_H
#define UDGRAM_MESSAGE_OUTBOUND_H

#include "transport/memory/heap.h"
#include "transport/peer/peers.h"

/* What an outbound takes from the heap beyond its bytes, at most. */
#define OUTBOUND_OVERHEAD 1024u

/* What all of an endpoint's outbound messages draw on and return to. */
struct outbound_pool {
	struct heap *heap;
	struct peers *peers;
	struct reg_pool *registrations; /* NULL once the endpoint is closing */
	struct list finished;		/* waiting for on_sent */
	bool reports_outcomes;
	bool starved; /* a send was refused for lack of memory */
	uint32_t last_message;
};

enum outbound_storage {
	OUTBOUND_COPIED,
	OUTBOUND_LENT,	  /* the application's bytes, until on_sent */
	OUTBOUND_FLEETING /* the application's bytes, until the send call returns */
};

struct outbound_part {
	const uint8_t *data;
	uint32_t length;
	struct reg_region *region; /* the declared memory that it lies in, or NULL */
};

/* What on_sent says about one message. */
struct receipt {
	void *cookie;
	uint32_t length;
};

struct outbound {
	struct tx_owner owner;
	struct list link; /* in its flow; then in the pool's `finished` */
	struct outbound_pool *pool;
	udg_peer_id peer;
	enum outbound_storage storage;
	bool is_reliable;
	bool is_bundle; /* small messages, each behind its length */
	bool has_immediate;
	bool queued; /* a flow may yet send it */
	bool may_have_left;
	int32_t error; /* the first thing that went wrong */
	uint32_t immediate;
	uint32_t footprint;
	uint32_t length;
	uint32_t capacity; /* of a bundle, in bytes */

	/* Zero until outbound_plan(). */
	uint32_t packets;
	uint32_t stride;
	uint32_t message_id;
	uint32_t emitted;
	uint32_t acknowledged;
	uint32_t in_ring;

	uint32_t count; /* of messages */
	uint32_t max_count;
	uint32_t reported;
	struct receipt *receipts; /* NULL if outcomes are not reported */
	uint8_t *bytes;
	uint32_t part_count;
	struct outbound_part parts[];
};

/* NULL if there is no room, and then writable_due follows when some is freed. */
void *outbound_pool_alloc(struct outbound_pool *pool, size_t bytes);
void outbound_pool_free(struct outbound_pool *pool, void *block);

struct outbound *outbound_create(struct outbound_pool *pool, const struct udg_outgoing *message,
				 uint32_t length, enum outbound_storage storage);
struct outbound *outbound_create_bundle(struct outbound_pool *pool, udg_peer_id peer,
					bool is_reliable, uint32_t capacity);

/* Copies a message's `data` and parts to `out`, and returns the end. */
uint8_t *outgoing_copy(uint8_t *out, const struct udg_outgoing *message);

static inline bool bundle_has_room(const struct outbound *bundle, size_t length)
{
	return bundle->length + WIRE_PACKED_PREFIX_SIZE + length <= bundle->capacity &&
	       bundle->count < bundle->max_count;
}

void bundle_add(struct outbound *bundle, const struct udg_outgoing *message, uint32_t length);

/* The bytes of payload that fit one packet to `peer`. */
static inline uint32_t outbound_room(const struct peers *peers, const struct peer *peer,
				     bool is_reliable)
{
	return peer->mtu - peers->header_size - (is_reliable ? WIRE_RELIABLE_SIZE : 0);
}

/* Divides it into packets, once. Returns whether they fit the peer's present limits. */
bool outbound_plan(struct outbound *outbound, const struct peer *peer);

/* Writes one packet into the ring, which has room. `reliable` is NULL for an unreliable one. */
void outbound_emit(struct outbound *outbound, const struct peer *peer, uint32_t index,
		   const struct wire_reliable *reliable);

/* No flow will send it again; `error` is zero if all went well. It ends once the ring lets go. */
void outbound_release(struct outbound *outbound, int error);

/* Undoes the creation of one that was never accepted. */
void outbound_discard(struct outbound *outbound);

/* Takes the next outcome that on_sent is owed. Returns false if there is none. */
bool outbound_pool_next_outcome(struct outbound_pool *pool, struct udg_sent *sent);

#endif
