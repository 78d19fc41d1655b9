/* The flight recorder: a send queue's most recent posts and completions. It is always on. */
#ifndef UDGRAM_WATCHDOG_RECORDER_H
#define UDGRAM_WATCHDOG_RECORDER_H

#include <stdint.h>

/* Room for 128 posts and their 128 completions even if each is a batch of one. */
#define RECORDER_CAPACITY 256u

struct record {
	uint64_t time_ns;
	uint64_t head;
	uint64_t tail;
	uint32_t count;
	uint32_t kind; /* the caller's to define */
};

struct recorder {
	uint64_t written;
	struct record records[RECORDER_CAPACITY];
};

static inline void recorder_add(struct recorder *recorder, struct record record)
{
	recorder->records[recorder->written++ % RECORDER_CAPACITY] = record;
}

static inline uint32_t recorder_count(const struct recorder *recorder)
{
	return recorder->written < RECORDER_CAPACITY ? (uint32_t)recorder->written
						     : RECORDER_CAPACITY;
}

/* Index zero is the oldest record that is still kept. */
static inline const struct record *recorder_at(const struct recorder *recorder, uint32_t index)
{
	const uint64_t oldest = recorder->written - recorder_count(recorder);

	return &recorder->records[(oldest + index) % RECORDER_CAPACITY];
}

#endif
