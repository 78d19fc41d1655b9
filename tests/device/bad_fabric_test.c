/* drop, dup, reorder and delay. */
#include <string.h>

#include "tests/device/rig.h"

#define MS NS_PER_MS
#define BATCH 32u

struct pair {
	struct rig *a;
	struct rig *b;
	const struct device_path *path;
};

static struct pair open_pair(const char *fault, uint64_t seed)
{
	struct pair pair = { .a = rig_open(&(struct rig_options){ .fault = fault, .seed = seed }),
			     .b = rig_open(NULL) };

	pair.path = rig_path(pair.a, pair.b);
	return pair;
}

static void send_batches(const struct pair *pair, uint32_t count)
{
	for (uint32_t sent = 0; sent < count; sent += BATCH) {
		rig_post(pair->a, pair->path, BATCH, 64);
		TURN_UNTIL(pair->a->tail == pair->a->head);
	}
	CHECK_EQ(pair->a->outcomes[TX_STATUS_OK], pair->a->head);
}

/* Sends a last packet over a sound fabric, and returns how many arrived before it. */
static uint32_t finish(const struct pair *pair)
{
	struct rig *b = pair->b;

	rig_inject(pair->a, "drop=0,dup=0,reorder=0,delay=0");
	rig_now_ns += 20 * NS_PER_S;
	rigs_linger();
	rig_post(pair->a, pair->path, 1, 64);
	TURN_UNTIL(b->received > 0 && b->numbers[b->received - 1] == pair->a->head - 1);
	return b->received - 1;
}

RIG_TEST(dropped_packets_complete_well_and_a_seed_drops_the_same_ones)
{
	const struct pair pairs[] = { open_pair("drop=25%", 7), open_pair("drop=25%", 7),
				      open_pair("drop=25%", 8) };
	uint32_t arrived[ARRAY_SIZE(pairs)];

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		send_batches(&pairs[i], 512);
		arrived[i] = finish(&pairs[i]);
		CHECK_GE(arrived[i], 344);
		CHECK_LE(arrived[i], 424);
	}
	CHECK(memcmp(pairs[0].b->numbers, pairs[1].b->numbers, sizeof(pairs[0].b->numbers)) == 0);
	CHECK(memcmp(pairs[0].b->numbers, pairs[2].b->numbers, sizeof(pairs[0].b->numbers)) != 0);
}

RIG_TEST(a_dropped_signalled_send_still_confirms_those_before_it)
{
	const struct pair pair = open_pair("drop=50%", 1);

	for (uint32_t i = 0; i < 32; i++) {
		rig_post(pair.a, pair.path, 3, 64);
		TURN_UNTIL(pair.a->tail == pair.a->head);
	}
}

RIG_TEST(duplicates_fit_through_a_queue_that_is_already_full)
{
	const struct pair pair = open_pair("dup=100%", 1);

	rig_post(pair.a, pair.path, RIG_DEPTH, 200);
	TURN_UNTIL(pair.b->received == 2 * RIG_DEPTH && pair.a->tail == pair.a->head);
	CHECK_EQ(pair.a->outcomes[TX_STATUS_OK], RIG_DEPTH);
	for (uint32_t i = 0; i < 2 * RIG_DEPTH; i++)
		CHECK_EQ(pair.b->numbers[i], i / 2);
}

RIG_TEST(a_delay_line_that_is_needed_later_is_registered_by_upkeep)
{
	const struct pair pair = open_pair("", 1);

	rig_inject(pair.a, "dup=100%");
	rig_post(pair.a, pair.path, 4, 64);
	CHECK_EQ(rig_poll_send(pair.a), 0);
	TURN_UNTIL(pair.b->received == 8);
	CHECK_EQ(pair.a->events[DEVICE_EVENT_UPKEEP], 1);
}

RIG_TEST(a_reordered_packet_follows_the_next_or_goes_alone_soon_after)
{
	const struct pair pair = open_pair("reorder=100%", 1);

	rig_post(pair.a, pair.path, 3, 64);
	TURN_UNTIL(pair.b->received == 2 && pair.a->tail == 3);
	CHECK_EQ(pair.b->numbers[0], 1);
	CHECK_EQ(pair.b->numbers[1], 0);
	CHECK_EQ(pair.a->device->deadline_ns, rig_now_ns + 5 * MS);
	rig_now_ns += 5 * MS;
	TURN_UNTIL(pair.b->received == 3);
}

RIG_TEST(a_delay_holds_back_packets_and_not_their_completions)
{
	const struct pair pair = open_pair("delay=2s", 1);

	send_batches(&pair, RIG_DEPTH + BATCH);
	memset(arena_bank(&pair.a->arena, 0), 0, pair.a->arena.bank_bytes);
	rig_probe(pair.a);
	TURN_UNTIL(pair.a->tail == pair.a->head);
	CHECK_EQ(pair.a->device->deadline_ns, rig_now_ns + 2 * NS_PER_S);
	rig_now_ns += 2 * NS_PER_S - 1;
	rigs_linger();
	CHECK_EQ(pair.b->received, 0);
	rig_now_ns += 1;
	TURN_UNTIL(pair.b->received == RIG_DEPTH + BATCH);
	for (uint32_t i = 0; i < pair.b->received; i++)
		CHECK_EQ(pair.b->numbers[i], i);
}

RIG_TEST(a_long_delay_loses_what_the_line_cannot_hold_and_never_stalls)
{
	const struct pair pair = open_pair("delay=2s", 1);
	const uint32_t capacity =
		pair.a->device->caps.pins_memory ? (uint32_t)MIB / pair.a->device->caps.mtu : 4096;

	send_batches(&pair, capacity + 2 * BATCH);
	CHECK_LE(finish(&pair), capacity);
}

RIG_TEST(a_short_delay_holds_up_sends_and_loses_none)
{
	const struct pair pair = open_pair("delay=1ms", 1);

	do {
		rig_post(pair.a, pair.path, BATCH, 64);
	} while (rig_poll_send(pair.a) > 0 && pair.a->tail == pair.a->head);
	CHECK_EQ(pair.a->device->deadline_ns, rig_now_ns + MS);
	rig_now_ns += MS;
	TURN_UNTIL(pair.a->tail == pair.a->head);
	rig_now_ns += MS;
	TURN_UNTIL(pair.b->received > 0 &&
		   pair.b->numbers[pair.b->received - 1] == pair.a->head - 1);
}

RIG_TEST(a_delayed_packet_outlives_its_path_and_a_rebuild)
{
	const struct pair pair = open_pair("delay=1s", 1);

	send_batches(&pair, BATCH);
	DEVICE_CALL(pair.a, destroy_path, &pair.a->paths[0]);
	rig_reset(pair.a);
	rig_rebuild(pair.a);
	rig_now_ns += NS_PER_S;
	TURN_UNTIL(pair.b->received == BATCH);
}
