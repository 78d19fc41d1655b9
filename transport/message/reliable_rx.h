/* The receiving half of a reliable stream: order, duplicates, and what to acknowledge. */
#ifndef UDGRAM_MESSAGE_RELIABLE_RX_H
#define UDGRAM_MESSAGE_RELIABLE_RX_H

#include "transport/message/rx_channel.h"

/* Reliable senders are counted in periods, so that the receive queue can be shared among them. */
struct sender_census {
	uint16_t period;
	uint32_t current;
	uint32_t previous;
};

struct reliable_rx {
	struct peers *peers;
	struct rx_memory *memory;
	struct delivery *delivery;
	struct sender_census census;
};

void reliable_rx_take(struct reliable_rx *rx, const struct origin *origin,
		      const struct wire_packet *packet);

/* The window that it grants is the peer's share of that rail's receive queue. */
void reliable_rx_describe(const struct reliable_rx *rx, const struct peer *peer,
			  const struct rail *rail, struct wire_ack *ack);

#endif
