#include "tests/support/test.h"
#include "transport/message/congestion.h"

static uint32_t window_after(uint16_t window, uint32_t delivered, uint32_t lost)
{
	struct congestion path = { .window = window,
				   .slow_start_limit = window,
				   .granted_window = 256 };
	struct congestion_round round = { .delivered = delivered,
					  .lost = lost,
					  .window_was_full = true };

	congestion_end_round(&path, &round, 0);
	return path.window;
}

TEST(window_backs_off_from_heavy_loss_and_not_from_the_odd_packet)
{
	CHECK_EQ(window_after(128, 126, 2), 145);
	CHECK_EQ(window_after(128, 96, 32), 96);
	CHECK_EQ(window_after(128, 8, 120), 64);
	CHECK_EQ(window_after(2, 0, 2), 2);
}

TEST(timeout_follows_the_round_trip_and_backs_off_to_a_cap)
{
	struct congestion path = { 0 };

	for (int i = 0; i < 100; i++)
		congestion_sample_rtt(&path, 4 * NS_PER_MS);
	CHECK_EQ(congestion_timeout_ns(&path, 0), 4500 * NS_PER_US);
	CHECK_EQ(congestion_timeout_ns(&path, 2), 18 * NS_PER_MS);
	CHECK_EQ(congestion_timeout_ns(&path, 1000), 100 * NS_PER_MS);
}
