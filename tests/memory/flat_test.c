#include <malloc.h>

#include "tests/memory/pair.h"

#define WARM_UP 110u
#define HEAP_NOISE (64 * KIB)

/* Mostly resets, with a rebuild in ten and a reopen in a hundred. */
static void recover_until(uint64_t recoveries)
{
	for (uint64_t done; (done = pair_sender_stats().recoveries) < recoveries;) {
		const char *lesser = done % 10 ? "qp-error@0" : "cq-error@0";

		pair_suffer(done % 100 ? lesser : "device-fatal@0");
	}
	pair_check_traffic_flows();
	REPEAT_UNTIL(pair_sender_stats().parked == 0, pair_turn());
}

/* mallinfo2() also sees what rdma-core allocates. */
static bool is_back_to(struct holdings before, size_t heap_bytes)
{
	const struct holdings now = scarcity_holdings();

	return now.blocks <= before.blocks && now.mapped_pages <= before.mapped_pages &&
	       now.descriptors <= before.descriptors &&
	       mallinfo2().uordblks <= heap_bytes + HEAP_NOISE;
}

/* An emulated machine would need minutes for as many. */
TEST(ten_thousand_recoveries_leave_memory_and_descriptors_flat)
{
	struct holdings before;
	size_t heap_bytes;

	pair_open_and_connect();
	recover_until(WARM_UP);
	before = scarcity_holdings();
	heap_bytes = mallinfo2().uordblks;
	recover_until(WARM_UP + (test_on_verbs() ? 200 : 10000));
	/* Helper threads may still be releasing things. */
	REPEAT_UNTIL(is_back_to(before, heap_bytes), pair_turn());
	pair_close();
}
