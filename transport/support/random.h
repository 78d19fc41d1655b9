/*
 * Numbers that a stranger must not guess, such as incarnations and tokens. They are SipHash-2-4 of
 * a counter, so none gives away the key or any other, and the same seed repeats them.
 */
#ifndef UDGRAM_SUPPORT_RANDOM_H
#define UDGRAM_SUPPORT_RANDOM_H

#include <stdint.h>

struct random {
	uint64_t key[2];
	uint64_t counter;
};

/* Takes 128 bits from the kernel. It never blocks or fails. */
void random_make_seed(uint64_t seed[2]);

void random_init(struct random *random, const uint64_t seed[2]);
uint64_t random_draw(struct random *random);

#endif
