/* Telling, in a few instructions, that one message of a burst is just like the last. */
#ifndef UDGRAM_MESSAGE_OUTGOING_H
#define UDGRAM_MESSAGE_OUTGOING_H

#include <stdbool.h>
#include <string.h>
#include <udgram.h>

#include "transport/support/util.h"

struct outgoing_shape {
	udg_peer_id peer;
	size_t length;
	uint64_t flags_and_parts;
};

_Static_assert(offsetof(struct udg_outgoing, iov_count) ==
		       offsetof(struct udg_outgoing, flags) + sizeof(uint32_t),
	       "one load takes both");

static inline struct outgoing_shape outgoing_shape(const struct udg_outgoing *message)
{
	struct outgoing_shape shape = { .peer = message->peer, .length = message->length };

	memcpy(&shape.flags_and_parts, (const char *)message + offsetof(struct udg_outgoing, flags),
	       sizeof(shape.flags_and_parts));
	return shape;
}

/* One with no data never has, so that whoever checks such messages gets to see it. */
static inline bool outgoing_has_shape(const struct udg_outgoing *message,
				      struct outgoing_shape shape)
{
	const struct outgoing_shape own = outgoing_shape(message);

	return likely(own.peer == shape.peer) && likely(own.length == shape.length) &&
	       likely(own.flags_and_parts == shape.flags_and_parts) && likely(message->data);
}

#endif
