/* The message layer as one piece: its two halves, their memory, and its ties to the peers. */
#ifndef UDGRAM_MESSAGE_MESSAGES_H
#define UDGRAM_MESSAGE_MESSAGES_H

#include "transport/message/rx_demux.h"

struct messages {
	struct peer_listener listener;
	struct tx_scheduler scheduler;
	struct rx_demux demux;
};

/* `config` has its defaults filled in, and outlives this. `peers` need not be set up yet. */
int messages_init(struct messages *messages, struct udg_endpoint *endpoint,
		  const struct udg_config *config, struct peers *peers, struct udg_error *error);
void messages_fini(struct messages *messages);

/* The configured limit, or less if a pool could not hold a message that long. */
uint32_t messages_max_size(const struct messages *messages, uint32_t configured);

#endif
