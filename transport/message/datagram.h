/* Plain datagrams: from the application's memory straight into the ring. */
#ifndef UDGRAM_MESSAGE_DATAGRAM_H
#define UDGRAM_MESSAGE_DATAGRAM_H

#include "transport/peer/peers.h"

/*
 * The first message is a plain datagram that fits `peer`, and the ring has room for `count`.
 * Writes those that are just like it, as far as their slots and bytes lie in a row and there is
 * room for their receipts. Returns how many.
 */
size_t datagram_write_run(const struct peers *peers, struct peer *peer,
			  const struct udg_outgoing *messages, size_t count);

#endif
