/*
 * How fast a reliable stream may go: its round-trip time and its congestion window.
 *
 * The receiver's grant is the first defence against incast, and this is the second. The window is
 * reviewed once a round trip, and shrinks only if that round lost a real share of its packets, so
 * a fabric that drops the odd one is still used at full speed.
 */
#ifndef UDGRAM_MESSAGE_CONGESTION_H
#define UDGRAM_MESSAGE_CONGESTION_H

#include "transport/peer/path.h"

struct congestion_round {
	uint32_t last_serial; /* the round is over when this one is acknowledged */
	uint32_t delivered;
	uint32_t lost;
	bool window_was_full;
};

void congestion_init(struct congestion *path);
void congestion_sample_rtt(struct congestion *path, uint64_t rtt_ns);

/* How long to wait for an acknowledgement, after `timeouts` waits in vain. */
uint64_t congestion_timeout_ns(const struct congestion *path, uint32_t timeouts);

void congestion_end_round(struct congestion *path, struct congestion_round *round,
			  uint32_t next_serial);
void congestion_back_off(struct congestion *path);

/* Packets that may be in flight. */
static inline uint32_t congestion_limit(const struct congestion *path)
{
	return MIN(path->window, path->granted_window);
}

#endif
