/* Puts large messages back together. The caller reviews the rx_channel afterwards. */
#ifndef UDGRAM_MESSAGE_REASSEMBLY_H
#define UDGRAM_MESSAGE_REASSEMBLY_H

#include "transport/message/rx_channel.h"

/* Delivers the message if this completes it. Returns false if there was no room for it. */
bool reassembly_take(struct rx_memory *memory, struct delivery *delivery,
		     const struct origin *origin, const struct wire_packet *packet);

#endif
