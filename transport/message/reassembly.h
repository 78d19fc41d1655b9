/* Puts large messages back together. The caller reviews the rx_channel afterwards. */
#ifndef UDGRAM_MESSAGE_REASSEMBLY_H
#define UDGRAM_MESSAGE_REASSEMBLY_H

#include "transport/message/rx_channel.h"

/*
 * Returns false if there was no room for the fragment. If it was the last one missing, `whole` is
 * set, and has a reference for the caller.
 */
bool reassembly_add(struct rx_memory *memory, const struct origin *origin,
		    const struct wire_packet *packet, struct partial **whole);

/* The same, but it delivers the whole message. */
bool reassembly_take(struct rx_memory *memory, struct delivery *delivery,
		     const struct origin *origin, const struct wire_packet *packet);

#endif
