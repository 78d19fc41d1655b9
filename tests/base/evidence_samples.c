#include "tests/base/evidence_samples.h"

#include <string.h>

#include "transport/support/util.h"

struct udg_report sample_report(void)
{
	static const struct udg_flight_entry history[] = {
		{ 700000000, 4, 4, 2, UDG_FLIGHT_COMPLETION },
		{ 749500000, 6, 4, 2, UDG_FLIGHT_POST },
		{ 800000000, 7, 4, 1, UDG_FLIGHT_PROBE },
		{ 1000010000, 7, 4, UDG_STEP_RESET, UDG_FLIGHT_STEP },
		{ 1000020000, 7, 7, 3, UDG_FLIGHT_ERROR },
	};

	return (struct udg_report){ .size = sizeof(struct udg_report),
				    .cause = UDG_CAUSE_STALL,
				    .time_ns = 1000000000,
				    .detect_ns = 250500000,
				    .recover_ns = 1200000,
				    .step = UDG_STEP_RESET,
				    .attempts = 1,
				    .head = 7,
				    .tail = 4,
				    .tx_depth = 128,
				    .oldest_length = 64,
				    .oldest_peer = "192.0.2.2:7000",
				    .device = AWKWARD_NAME,
				    .qp_state = "RTS",
				    .port_state = "up",
				    .qpn = 17,
				    .probe = UDG_PROBE_UNANSWERED,
				    .history_count = ARRAY_SIZE(history),
				    .history = history,
				    .error_status = 4,
				    .vendor_err = 0x53 };
}

struct udg_stats sample_stats(void)
{
	struct udg_stats stats = { .size = sizeof(stats) };

	for (uint64_t field = 1; field < sizeof(stats) / sizeof(field); field++)
		memcpy((char *)&stats + field * sizeof(field), &field, sizeof(field));
	return stats;
}
