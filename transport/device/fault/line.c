#include "transport/device/fault/line.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define PACKETS_MAX 4096u
#define PACKETS_MIN 8u
#define PINNED_BYTES_MAX MIB

void delay_line_init(struct delay_line *line, struct device *inner)
{
	*line = (struct delay_line){ .inner = inner };
	list_init(&line->free);
	list_init(&line->waiting);
}

static size_t line_bytes(const struct delay_line *line, uint32_t capacity)
{
	return (size_t)capacity * line->inner->caps.mtu;
}

void delay_line_fini(struct delay_line *line)
{
	if (!line->packets)
		return;
	line->inner->ops->deregister_memory(line->inner, &line->region);
	munmap(line->memory, line_bytes(line, line->capacity));
	free(line->packets);
	line->packets = NULL;
}

static bool allocate(struct delay_line *line, uint32_t capacity)
{
	const size_t bytes = line_bytes(line, capacity);
	struct line_packet *packets = calloc(capacity, sizeof(*packets));
	void *memory;

	if (!packets)
		return false;
	memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		goto free_packets;
	(void)madvise(memory, bytes, MADV_DONTFORK);
	if (line->inner->ops->register_memory(line->inner, memory, bytes, false, &line->region) < 0)
		goto unmap;
	line->packets = packets;
	line->memory = memory;
	line->capacity = capacity;
	line->free_count = capacity;
	for (uint32_t i = 0; i < capacity; i++)
		list_append(&line->free, &packets[i].node);
	return true;

unmap:
	munmap(memory, bytes);
free_packets:
	free(packets);
	return false;
}

void delay_line_allocate(struct delay_line *line)
{
	const struct device *inner = line->inner;
	uint32_t capacity = PACKETS_MAX;

	if (inner->caps.pins_memory)
		capacity = (uint32_t)(PINNED_BYTES_MAX / inner->caps.mtu);
	/* The copies lie outside the arena, so only a gathering send can reach them. */
	for (; inner->limits.max_parts > 0 && capacity >= PACKETS_MIN; capacity /= 2)
		if (allocate(line, capacity))
			return;
}

void delay_line_adopt(struct delay_line *line, struct log *log)
{
	line->state = line->packets ? DELAY_LINE_READY : DELAY_LINE_UNAVAILABLE;
	if (!line->packets)
		log_warn(log, LOG_FAULT,
			 "dup, reorder and delay have no effect: they need registered memory and a "
			 "device "
			 "that can gather; check `ulimit -l`");
}

static struct line_packet *copy(struct delay_line *line, const struct tx_desc *desc,
				uint64_t due_ns)
{
	struct line_packet *packet;
	uint8_t *bytes;
	uint32_t length = desc->length;

	if (line->free_count == 0)
		return NULL;
	line->free_count--;
	packet = container_of(list_pop(&line->free), struct line_packet, node);
	bytes = line->memory + line_bytes(line, (uint32_t)(packet - line->packets));
	memcpy(bytes, desc->data, length);
	for (uint32_t i = 0; (desc->flags & TX_GATHER) && i < desc->extra->part_count; i++) {
		memcpy(bytes + length, desc->extra->parts[i].data, desc->extra->parts[i].length);
		length += desc->extra->parts[i].length;
	}
	packet->path = desc->path->handle;
	atomic_fetch_add(&packet->path->packets, 1);
	packet->extra = (struct tx_extra){
		.immediate = desc->flags & TX_IMMEDIATE ? desc->extra->immediate : 0,
		.part_count = length > 0,
		.parts = { { bytes, length, line->region.key } },
	};
	packet->desc = (struct tx_desc){ .path = &packet->path->inner,
					 .data = desc->data,
					 .flags = desc->flags | TX_GATHER,
					 .extra = &packet->extra };
	packet->due_ns = due_ns;
	return packet;
}

void delay_line_append(struct delay_line *line, const struct tx_desc *desc, uint64_t due_ns)
{
	struct line_packet *packet = copy(line, desc, due_ns);

	if (packet)
		list_append(&line->waiting, &packet->node);
}

void delay_line_set_aside(struct delay_line *line, const struct tx_desc *desc, uint64_t until_ns)
{
	line->overtaken = copy(line, desc, until_ns);
}

void delay_line_let_in(struct delay_line *line, uint64_t due_ns)
{
	if (!line->overtaken)
		return;
	line->overtaken->due_ns = due_ns;
	list_append(&line->waiting, &line->overtaken->node);
	line->overtaken = NULL;
}

uint64_t delay_line_next_ns(const struct delay_line *line)
{
	if (list_is_empty(&line->waiting))
		return TIME_NEVER;
	return container_of(line->waiting.next, struct line_packet, node)->due_ns;
}

struct line_packet *delay_line_take_due(struct delay_line *line, uint64_t now_ns)
{
	if (delay_line_next_ns(line) > now_ns)
		return NULL;
	return container_of(list_pop(&line->waiting), struct line_packet, node);
}

void delay_line_release(struct delay_line *line, struct line_packet *packet)
{
	atomic_fetch_sub(&packet->path->packets, 1);
	list_prepend(&line->free, &packet->node);
	line->free_count++;
}
