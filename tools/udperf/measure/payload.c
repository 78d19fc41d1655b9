#include "tools/udperf/measure/payload.h"

/* Odd constants, so that no two messages and no two positions share a word. */
static uint64_t pattern_word(uint64_t sequence, size_t offset)
{
	return htole64((sequence + 1) * UINT64_C(0x9e3779b97f4a7c15) +
		       offset * UINT64_C(0xd1342543de82ef95));
}

uint64_t payload_short_sequence(const void *data, size_t size, uint64_t near)
{
	const uint64_t span = UINT64_C(1) << (8 * size);
	uint64_t low = 0;

	memcpy(&low, data, size);
	const uint64_t ahead = (le64toh(low) - near) & (span - 1);

	return ahead < span / 2 || near + ahead < span ? near + ahead : near + ahead - span;
}

void payload_fill(void *buffer, size_t size, uint64_t sequence)
{
	uint8_t *bytes = buffer;
	size_t offset = STAMP_BYTES;
	uint64_t word;

	payload_stamp(buffer, sequence);
	for (; offset + sizeof(word) <= size; offset += sizeof(word)) {
		word = pattern_word(sequence, offset);
		memcpy(bytes + offset, &word, sizeof(word));
	}
	word = pattern_word(sequence, offset);
	if (offset < size)
		memcpy(bytes + offset, &word, size - offset);
}

bool payload_intact(const void *data, size_t size, uint64_t sequence)
{
	const uint8_t *bytes = data;
	size_t offset = STAMP_BYTES;
	uint64_t difference = 0;
	uint64_t word;

	for (; offset + sizeof(word) <= size; offset += sizeof(word)) {
		memcpy(&word, bytes + offset, sizeof(word));
		difference |= word ^ pattern_word(sequence, offset);
	}
	word = pattern_word(sequence, offset);
	return difference == 0 &&
	       (offset >= size || memcmp(bytes + offset, &word, size - offset) == 0);
}
