/* The sending half of a reliable stream: the window, acknowledgements and retransmission. */
#ifndef UDGRAM_MESSAGE_RELIABLE_TX_H
#define UDGRAM_MESSAGE_RELIABLE_TX_H

#include "transport/message/outflow.h"

void reliable_tx_init(struct outflow *flow);
void reliable_tx_fini(struct outflow *flow);

bool reliable_tx_can_send(const struct outflow *flow);

/* Writes up to `limit` packets into the ring, lost ones first. Returns how many. */
uint32_t reliable_tx_send(struct outflow *flow, uint32_t limit);

/* Returns false if it acknowledges what was never sent. */
bool reliable_tx_take_ack(struct outflow *flow, const struct wire_ack *ack);

void reliable_tx_timeout(struct outflow *flow);

/* Fails every reliable message. The next one starts a new stream. */
void reliable_tx_abort(struct outflow *flow, int error);

#endif
