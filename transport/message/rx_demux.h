/* The receive path above the device: from trains of packets to messages for the application. */
#ifndef UDGRAM_MESSAGE_RX_DEMUX_H
#define UDGRAM_MESSAGE_RX_DEMUX_H

#include "transport/message/rx_channel.h"
#include "transport/message/tx_scheduler.h"

/* Reliable senders are counted in periods, so that the receive queue can be shared among them. */
struct sender_census {
	uint16_t period;
	uint32_t current;
	uint32_t previous;
};

struct rx_demux {
	struct peers *peers;
	struct tx_scheduler *scheduler; /* takes the acknowledgements */
	struct rx_memory pool;
	struct sender_census census;
	struct delivery delivery;
};

/* Delivers all that it can before it returns. Returns the number of packets. */
uint32_t rx_demux_take(struct rx_demux *demux, const struct rx_train *trains, uint32_t count);

/* reassembly.c. Returns false if there was no room for the fragment. */
bool reassembly_take(struct rx_demux *demux, const struct origin *origin,
		     const struct wire_packet *packet);

/* reliable_rx.c */
void reliable_rx_take(struct rx_demux *demux, const struct origin *origin,
		      const struct wire_packet *packet);
void reliable_rx_describe(const struct rx_demux *demux, const struct peer *peer,
			  struct wire_ack *ack);

#endif
