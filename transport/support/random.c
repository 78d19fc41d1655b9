#include "transport/support/random.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <unistd.h>

#include "transport/support/clock.h"

#define SEED_BYTES (2 * sizeof(uint64_t))

static uint64_t rotate_left(uint64_t value, unsigned bits)
{
	return value << bits | value >> (64 - bits);
}

static void sip_rounds(uint64_t v[4], int count)
{
	while (count-- > 0) {
		v[0] += v[1];
		v[2] += v[3];
		v[1] = rotate_left(v[1], 13) ^ v[0];
		v[3] = rotate_left(v[3], 16) ^ v[2];
		v[0] = rotate_left(v[0], 32) + v[3];
		v[2] += v[1];
		v[1] = rotate_left(v[1], 17) ^ v[2];
		v[3] = rotate_left(v[3], 21) ^ v[0];
		v[2] = rotate_left(v[2], 32);
	}
}

static void sip_absorb(uint64_t v[4], uint64_t block)
{
	v[3] ^= block;
	sip_rounds(v, 2);
	v[0] ^= block;
}

/* SipHash-2-4 of an eight-byte message. The last block holds only that length. */
static uint64_t siphash(const uint64_t key[2], uint64_t message)
{
	uint64_t v[4] = { key[0] ^ 0x736f6d6570736575u, key[1] ^ 0x646f72616e646f6du,
			  key[0] ^ 0x6c7967656e657261u, key[1] ^ 0x7465646279746573u };

	sip_absorb(v, message);
	sip_absorb(v, (uint64_t)sizeof(message) << 56);
	v[2] ^= 0xff;
	sip_rounds(v, 4);
	return v[0] ^ v[1] ^ v[2] ^ v[3];
}

void random_make_seed(uint64_t seed[2])
{
	uint64_t key[2];

	if (getrandom(seed, SEED_BYTES, GRND_NONBLOCK) == (ssize_t)SEED_BYTES)
		return;
	/*
	 * Early in boot, or in a sandbox, there are still the bytes that the kernel gave to exec().
	 * The time and the process keep apart the endpoints that share them.
	 */
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): getauxval() gives addresses as integers. */
	memcpy(key, (const void *)getauxval(AT_RANDOM), sizeof(key));
	seed[0] = siphash(key, clock_now((struct clock){ 0 }));
	seed[1] = siphash(key, (uint64_t)gettid());
}

void random_init(struct random *random, const uint64_t seed[2])
{
	*random = (struct random){ .key = { seed[0], seed[1] } };
}

uint64_t random_draw(struct random *random)
{
	return siphash(random->key, random->counter++);
}
