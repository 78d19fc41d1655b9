#include "transport/message/congestion.h"

#include "transport/wire/wire.h"

#define FIRST_WINDOW 16u
#define MIN_WINDOW 2u
#define LOSS_SHARE 16u /* losing more than one packet in this many is congestion */

#define FIRST_TIMEOUT_NS (10 * NS_PER_MS)
#define MIN_MARGIN_NS (500 * NS_PER_US)
#define MAX_BACKOFF_NS (100 * NS_PER_MS)
#define MAX_RTT_NS NS_PER_S

void congestion_init(struct congestion *path)
{
	path->window = FIRST_WINDOW;
	path->granted_window = FIRST_WINDOW;
	path->slow_start_limit = WIRE_WINDOW;
}

/*
 * The estimator of RFC 6298. Serials make every sample unambiguous, retransmissions included. One
 * may span a stall or a pause at either end, so it counts for no more than two timeouts.
 */
void congestion_sample_rtt(struct congestion *path, uint64_t rtt_ns)
{
	const uint64_t limit_ns = MIN(2 * congestion_timeout_ns(path, 0), MAX_RTT_NS);
	const uint64_t sample_ns = MIN(MAX(rtt_ns, 1), limit_ns);
	const uint64_t mean_ns = path->rtt_ns;
	const uint64_t error_ns = MAX(sample_ns, mean_ns) - MIN(sample_ns, mean_ns);

	if (!mean_ns) {
		path->rtt_ns = (uint32_t)sample_ns;
		path->rtt_spread_ns = (uint32_t)(sample_ns / 2);
		return;
	}
	path->rtt_spread_ns = (uint32_t)((3 * (uint64_t)path->rtt_spread_ns + error_ns) / 4);
	path->rtt_ns = (uint32_t)((7 * mean_ns + sample_ns) / 8);
}

uint64_t congestion_timeout_ns(const struct congestion *path, uint32_t timeouts)
{
	const uint64_t margin_ns = MAX(4 * (uint64_t)path->rtt_spread_ns, MIN_MARGIN_NS);
	const uint64_t base_ns = path->rtt_ns ? path->rtt_ns + margin_ns : FIRST_TIMEOUT_NS;

	return MAX(base_ns, MIN(base_ns << MIN(timeouts, 16u), MAX_BACKOFF_NS));
}

static void shrink_to(struct congestion *path, uint32_t window)
{
	path->window = (uint16_t)MAX(window, MIN_WINDOW);
	path->slow_start_limit = path->window;
}

void congestion_back_off(struct congestion *path)
{
	shrink_to(path, path->window / 2u);
}

void congestion_end_round(struct congestion *path, struct congestion_round *round,
			  uint32_t next_serial)
{
	const uint32_t window = path->window;
	const uint32_t total = round->delivered + round->lost;

	if (round->lost > 1 && round->lost * LOSS_SHARE > total) {
		/* By the share that was lost, but by no less than an eighth and no more than half.
		 */
		const uint32_t cut = (uint32_t)((uint64_t)window * round->lost / total);

		shrink_to(path, window - MIN(MAX(cut, window / 8 + 1), window / 2));
	} else if (round->window_was_full && window < path->granted_window) {
		const uint32_t growth = window < path->slow_start_limit ? window : window / 8 + 1;

		path->window = (uint16_t)MIN(window + growth, WIRE_WINDOW);
	}
	*round = (struct congestion_round){ .last_serial = next_serial };
}
