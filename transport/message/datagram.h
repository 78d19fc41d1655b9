/* Plain datagrams: from the application's memory straight into the ring. */
#ifndef UDGRAM_MESSAGE_DATAGRAM_H
#define UDGRAM_MESSAGE_DATAGRAM_H

#include "transport/peer/peers.h"
#include "transport/support/copy.h"

/*
 * The first message is a plain datagram that fits `peer`, and the ring has room for `count`.
 * Writes those that are just like it, as far as their slots and bytes lie in a row and there is
 * room for their receipts. Returns how many.
 */
size_t datagram_write_run(const struct peers *peers, struct peer *peer,
			  const struct udg_outgoing *messages, size_t count);

/*
 * Writes one that fits `peer`, whose ring takes it. With `posts` it is posted at once, and the ring
 * must be clear.
 */
static ALWAYS_INLINE void datagram_write_one(const struct peers *peers, struct peer *peer,
					     const struct udg_outgoing *message, bool posts)
{
	struct tx_ring *ring = peer_ring(peer);
	const uint32_t length = (uint32_t)message->length;
	const __be64 destination = htobe64(peer_destination(peer));
	const bool is_awaited = ring->receipts.entries;
	uint8_t *out = ring->write;

	peer_note_packet_size(peer, peers->header_size + length);
	if (unlikely(is_awaited))
		receipts_add(&ring->receipts, message->peer, message->cookie, length);
	/* On a raw endpoint the payload overwrites it, which is cheaper than a branch. */
	memcpy(out, &peers->header, offsetof(struct wire_header, destination));
	memcpy(out + offsetof(struct wire_header, destination), &destination, sizeof(destination));
	copy_bytes(out + peers->header_size, message->data, length);
	if (posts) {
		tx_ring_post_one(ring, &peer->path->ah->device, peers->header_size + length,
				 is_awaited);
		return;
	}
	tx_ring_push_plain(ring, &peer->path->ah->device, peers->header_size + length,
			   ring->base_flags);
	ring->wants_signal |= is_awaited;
}

#endif
