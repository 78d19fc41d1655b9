/* Telling, in a few instructions, that one message of a burst is just like the last. */
#ifndef UDGRAM_MESSAGE_OUTGOING_H
#define UDGRAM_MESSAGE_OUTGOING_H

#include <stdbool.h>
#include <string.h>
#include <udgram.h>

struct outgoing_shape {
	udg_peer_id peer;
	size_t length;
	uint64_t flags_and_parts;
};

_Static_assert(offsetof(struct udg_outgoing, iov_count) ==
		       offsetof(struct udg_outgoing, flags) + sizeof(uint32_t),
	       "one load takes both");

static inline uint64_t outgoing_flags_and_parts(const struct udg_outgoing *message)
{
	uint64_t both;

	memcpy(&both, (const char *)message + offsetof(struct udg_outgoing, flags), sizeof(both));
	return both;
}

static inline struct outgoing_shape outgoing_shape(const struct udg_outgoing *message)
{
	return (struct outgoing_shape){ message->peer, message->length,
					outgoing_flags_and_parts(message) };
}

/* One with no data never has, so that whoever checks such messages gets to see it. */
static inline bool outgoing_has_shape(const struct udg_outgoing *message,
				      struct outgoing_shape shape)
{
	return message->peer == shape.peer && message->length == shape.length &&
	       outgoing_flags_and_parts(message) == shape.flags_and_parts && message->data;
}

#endif
