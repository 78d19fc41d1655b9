/* The packet formats of docs/wire-format.md. Every field is in network byte order. */
#ifndef UDGRAM_WIRE_WIRE_H
#define UDGRAM_WIRE_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WIRE_MAGIC 0xd9a7u
#define WIRE_VERSION 1u

/* Whether the packet that starts with these bytes is ours and carries messages. */
static inline bool wire_carries_messages(const uint8_t *packet, size_t length)
{
	return length >= 24 && packet[0] == WIRE_MAGIC >> 8 && (packet[3] & 0x7f) <= 2;
}

#endif
