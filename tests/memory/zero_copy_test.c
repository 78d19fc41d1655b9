#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/support/node.h"
#include "transport/support/util.h"

#define BUFFERS 16u

/* Lends buffers from one mapping, and wrecks each the moment that it is given back. */
static struct lender {
	struct node *from;
	struct node *to;
	udg_peer_id peer;
	uint8_t *memory;
	size_t stride;
	size_t length;
	uint32_t flags;
	bool lent[BUFFERS];
} lender;

static void take_back(struct node *node, const struct udg_sent *sent)
{
	bool *lent = sent->cookie;

	(void)node;
	CHECK(lent && *lent);
	*lent = false;
	memset(lender.memory + (size_t)(lent - lender.lent) * lender.stride, 0xee, lender.length);
}

static void map_and_add(void)
{
	const uint64_t events = lender.from->event_counts[UDG_EVENT_MEMORY_PROGRESS];
	const int fixed = lender.memory ? MAP_FIXED : 0;

	lender.memory = mmap(lender.memory, BUFFERS * lender.stride, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | fixed, -1, 0);
	CHECK(lender.memory != MAP_FAILED);
	CHECK_EQ(udg_memory_add(lender.from->endpoint, lender.memory, BUFFERS * lender.stride), 0);
	RUN_UNTIL(lender.from->event_counts[UDG_EVENT_MEMORY_PROGRESS] > events &&
		  node_event(lender.from, UDG_EVENT_MEMORY_PROGRESS)->done ==
			  node_event(lender.from, UDG_EVENT_MEMORY_PROGRESS)->total);
}

static void start(struct udg_config config, size_t stride, size_t length, uint32_t flags)
{
	config.peer_timeout_ms = TEST_PATIENCE_MS;
	lender = (struct lender){ .from = node_open(&config),
				  .to = node_open(NULL),
				  .stride = stride,
				  .length = length,
				  .flags = flags | UDG_SEND_ZERO_COPY };
	lender.peer = node_connect(lender.from, lender.to);
	lender.from->on_sent = take_back;
	map_and_add();
}

static void lend_free_buffers(void)
{
	for (size_t i = 0; i < BUFFERS; i++) {
		uint8_t *data = lender.memory + i * lender.stride;
		const struct udg_outgoing message = { .peer = lender.peer,
						      .data = data,
						      .length = lender.length,
						      .flags = lender.flags,
						      .cookie = &lender.lent[i] };
		int result;

		if (lender.lent[i])
			continue;
		test_payload_fill(data, lender.length, lender.from->next_number);
		result = udg_send_message(lender.from->endpoint, &message);
		CHECK(result == 0 || result == -EAGAIN);
		lender.lent[i] = result == 0;
		lender.from->next_number += result == 0;
	}
}

#define LEND_UNTIL(condition) REPEAT_UNTIL(condition, (lend_free_buffers(), nodes_turn(5)))

static void lend_until_delivered_without_a_copy(void)
{
	const uint64_t packets = node_stats(lender.from).tx_zero_copy;
	const uint64_t number = lender.from->next_number + BUFFERS;

	LEND_UNTIL(node_stats(lender.from).tx_zero_copy > packets &&
		   lender.to->last_number > number);
}

static void finish(void)
{
	node_settle(lender.from);
	CHECK_EQ(udg_memory_remove(lender.from->endpoint, lender.memory), 0);
	munmap(lender.memory, BUFFERS * lender.stride);
	CHECK(!memchr(lender.lent, true, BUFFERS));
	CHECK_EQ(lender.to->corrupt + lender.to->duplicates, 0);
}

static void survive_every_step(size_t length, uint32_t flags)
{
	static const char *const faults[] = {
		"send-error@0", "stall@0",	    "cqe-hold@0",   "wedge@0",	      "qp-error@0",
		"cq-error@0",	"port-down@0+20ms", "gid-change@0", "device-fatal@0",
	};
	struct udg_stats stats;

	start((struct udg_config){ .fault = "", .stall_timeout_ms = 20, .max_backoff_ms = 10 },
	      100 * KIB + 1, length, flags);
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
		const uint64_t recoveries = node_stats(lender.from).recoveries;

		lend_free_buffers();
		CHECK_EQ(udg_fault_inject(lender.from->endpoint, faults[i]), 0);
		LEND_UNTIL(node_stats(lender.from).recoveries > recoveries);
		lend_until_delivered_without_a_copy();
	}
	stats = node_stats(lender.from);
	CHECK(stats.resumes && stats.resets && stats.rebuilds && stats.reopens);
	finish();
}

NODE_TEST(a_lent_datagram_is_never_read_after_its_outcome_in_any_recovery_step)
{
	survive_every_step(2000, 0);
}

NODE_TEST(lent_reliable_messages_all_arrive_through_every_recovery_step)
{
	survive_every_step(10000, UDG_SEND_RELIABLE);
	CHECK_EQ(lender.to->received, lender.from->next_number);
	CHECK_EQ(lender.to->reordered, 0);
}

NODE_TEST(new_memory_at_a_freed_address_is_what_gets_sent)
{
	start((struct udg_config){ 0 }, 4 * KIB, 2000, 0);
	for (int round = 0; round < 3; round++) {
		lend_until_delivered_without_a_copy();
		node_settle(lender.from);
		CHECK_EQ(udg_memory_remove(lender.from->endpoint, lender.memory), 0);
		map_and_add();
	}
	finish();
}

NODE_TEST(memory_stays_lent_until_its_outcome_and_close_gives_it_back)
{
	start((struct udg_config){ .fault = "", .stall_timeout_ms = TEST_PATIENCE_MS }, 4 * KIB,
	      2000, 0);
	CHECK_EQ(udg_fault_inject(lender.from->endpoint, "stall@0"), 0);
	nodes_turn(0);
	lend_free_buffers();
	CHECK_EQ(udg_memory_remove(lender.from->endpoint, lender.memory), -EBUSY);
	node_close(lender.from);
	CHECK(!memchr(lender.lent, true, BUFFERS));
	munmap(lender.memory, BUFFERS * lender.stride);
	nodes_run_for(10);
	CHECK_EQ(lender.to->corrupt, 0);
}

NODE_TEST(a_region_beyond_the_pools_bounds_is_sent_by_evicting_and_copying)
{
	start((struct udg_config){ .registration_count = 2 }, 512 * KIB, 2000, UDG_SEND_RELIABLE);
	CHECK_EQ(node_event(lender.from, UDG_EVENT_MEMORY_PROGRESS)->total, 2 * MIB);
	/* Keep back the buffers that were registered, so that the others have to displace them. */
	memset(lender.lent, true, 4);
	LEND_UNTIL(node_stats(lender.from).registration_evictions >= 2);
	/* A sweep of eight chunks may never hit in a pool of two. One chunk's buffers must. */
	node_settle(lender.from);
	memset(lender.lent, true, BUFFERS - 2);
	lend_until_delivered_without_a_copy();
	memset(lender.lent, false, BUFFERS - 2);
	CHECK_LE(node_stats(lender.from).registrations, 2);
	CHECK_GE(node_stats(lender.from).tx_zero_copy_copied, 1);
	finish();
}

NODE_TEST(a_registration_limit_shrinks_the_rings_and_loses_no_message)
{
	start((struct udg_config){ .fault = "reg-limit=1M" }, 256 * KIB, 2000, UDG_SEND_RELIABLE);
	CHECK_CONTAINS(lender.from->log, "so the queues shrank");
	CHECK_CONTAINS(lender.from->log, "zero-copy sends will copy");
	LEND_UNTIL(lender.to->received >= 100);
	CHECK_LE(node_stats(lender.from).registration_failures, 8);
	finish();
	CHECK_EQ(lender.to->received, lender.from->next_number);
}
