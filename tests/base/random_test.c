/* The generator behind incarnations and tokens. */
#include "transport/support/random.h"

#include "tests/support/node.h"
#include "transport/support/util.h"
#include "transport/wire/wire.h"

TEST(a_draw_is_siphash_2_4_of_the_counter)
{
	/* The reference vector for the key 00 01 ... 0f and the message 00 01 ... 07. */
	struct random random;

	random_init(&random, (const uint64_t[]){ 0x0706050403020100, 0x0f0e0d0c0b0a0908 });
	random.counter = 0x0706050403020100;
	CHECK(random_draw(&random) == 0x93f5f5799a932462);
	CHECK(random_draw(&random) != 0x93f5f5799a932462);
}

TEST(the_system_fills_both_halves_of_a_seed_afresh)
{
	uint64_t first[2] = { 0 };
	uint64_t second[2] = { 0 };

	random_make_seed(first);
	random_make_seed(second);
	CHECK(first[0] != second[0] && first[1] != second[1] && first[0] != first[1]);
}

static uint64_t unmix64(uint64_t value)
{
	value = (value ^ value >> 31 ^ value >> 62) * 0x319642b2d24d8ec3u;
	value = (value ^ value >> 27 ^ value >> 54) * 0x96de1b173f119089u;
	return value ^ value >> 30 ^ value >> 60;
}

static void keep_greeting(struct node *node, const struct udg_incoming *message)
{
	struct wire_packet packet;

	if (wire_parse(message->data, (uint32_t)message->length, &packet) == WIRE_VALID &&
	    packet.type == WIRE_HELLO)
		*(struct wire_packet *)node->context = packet;
}

/* The output of random_next() gives away its state, and an incarnation hides only one bit of it. */
NODE_TEST(an_incarnation_does_not_give_away_the_next_token)
{
	struct node *listener = node_open(&(struct udg_config){ .flags = UDG_RAW });
	struct wire_packet greeting = { 0 };

	listener->context = &greeting;
	listener->on_receive = keep_greeting;
	node_add(node_open(NULL), listener);
	RUN_UNTIL(greeting.source != 0);
	CHECK(mix64(unmix64(greeting.source)) == greeting.source);
	for (uint64_t top_bit = 0; top_bit < 2; top_bit++) {
		uint64_t state = unmix64(greeting.source ^ top_bit << 63);

		for (int draws = 0; draws < 8; draws++)
			CHECK(((uint32_t)random_next(&state) | 1) != greeting.hello.token >> 32);
	}
}
