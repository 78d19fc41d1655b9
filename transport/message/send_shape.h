/* Telling, in a few instructions, that one message of a burst is just like the last. */
#ifndef UDGRAM_MESSAGE_SEND_SHAPE_H
#define UDGRAM_MESSAGE_SEND_SHAPE_H

#include <stdbool.h>
#include <string.h>
#include <udgram.h>

struct send_shape {
	udg_peer_id peer;
	size_t length;
	uint64_t flags_and_parts;
};

_Static_assert(offsetof(struct udg_outgoing, iov_count) ==
		       offsetof(struct udg_outgoing, flags) + sizeof(uint32_t),
	       "one load takes both");

static inline uint64_t send_flags_and_parts(const struct udg_outgoing *message)
{
	uint64_t both;

	memcpy(&both, (const char *)message + offsetof(struct udg_outgoing, flags), sizeof(both));
	return both;
}

static inline struct send_shape send_shape(const struct udg_outgoing *message)
{
	return (struct send_shape){ message->peer, message->length, send_flags_and_parts(message) };
}

/* One with no data never has, so that whoever checks such messages gets to see it. */
static inline bool send_has_shape(const struct udg_outgoing *message, struct send_shape shape)
{
	return message->peer == shape.peer && message->length == shape.length &&
	       send_flags_and_parts(message) == shape.flags_and_parts && message->data;
}

#endif
