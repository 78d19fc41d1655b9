/*
 * A payload starts with its sequence number, little-endian, cut to the payload's size if need be.
 * With --verify every later byte depends on that number and on its own position.
 */
#ifndef UDPERF_MEASURE_PAYLOAD_H
#define UDPERF_MEASURE_PAYLOAD_H

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define STAMP_BYTES sizeof(uint64_t)

/* In a shorter payload, a long run of losses would pass for old messages coming again. */
#define TRACKABLE_BYTES 4

/* The buffer must hold STAMP_BYTES, however short the payload. */
static inline void payload_stamp(void *buffer, uint64_t sequence)
{
	sequence = htole64(sequence);
	memcpy(buffer, &sequence, STAMP_BYTES);
}

/* The number nearest to `near` that ends in the payload's few bytes. */
uint64_t payload_short_sequence(const void *data, size_t size, uint64_t near);

static inline uint64_t payload_sequence(const void *data, size_t size, uint64_t near)
{
	uint64_t sequence;

	if (size < STAMP_BYTES)
		return payload_short_sequence(data, size, near);
	memcpy(&sequence, data, STAMP_BYTES);
	return le64toh(sequence);
}

/* Writes the stamp and the pattern. */
void payload_fill(void *buffer, size_t size, uint64_t sequence);
bool payload_intact(const void *data, size_t size, uint64_t sequence);

#endif
