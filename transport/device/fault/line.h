/*
 * The delay line: copies of packets that a bad fabric delivers late, or again. To the transport
 * they have left, so the line owns their bytes and keeps their paths alive.
 */
#ifndef UDGRAM_DEVICE_FAULT_LINE_H
#define UDGRAM_DEVICE_FAULT_LINE_H

#include "transport/device/fault/handles.h"

struct line_packet {
	struct list node;
	struct fault_path *path;
	struct tx_desc desc; /* for the inner device */
	struct tx_extra extra;
	uint64_t due_ns;
};

enum delay_line_state {
	DELAY_LINE_ABSENT, /* a helper thread may be allocating it */
	DELAY_LINE_READY,
	DELAY_LINE_UNAVAILABLE
};

struct delay_line {
	struct device *inner;
	struct line_packet *packets; /* NULL until it is first needed */
	uint8_t *memory;
	struct device_region region;
	uint32_t capacity;
	uint32_t free_count;
	enum delay_line_state state;
	struct list free;
	struct list waiting;	       /* in the order that they leave */
	struct line_packet *overtaken; /* stands aside until the next packet has passed */
};

void delay_line_init(struct delay_line *line, struct device *inner);
/* BLOCKING. The inner queues must be gone. */
void delay_line_fini(struct delay_line *line);

/* BLOCKING. Gets the line as much registered memory as it can, which may be none. */
void delay_line_allocate(struct delay_line *line);
/* Follows that on the loop's thread, which may use the line from then on. */
void delay_line_adopt(struct delay_line *line, struct log *log);

/* Each of these copies the packet, and does nothing if the line is full. */
void delay_line_append(struct delay_line *line, const struct tx_desc *desc, uint64_t due_ns);
void delay_line_set_aside(struct delay_line *line, const struct tx_desc *desc, uint64_t until_ns);

/* Puts the packet that stands aside, if there is one, back in line. */
void delay_line_let_in(struct delay_line *line, uint64_t due_ns);

/* The next packet to leave, if its time has come. Release it once the device is done with it. */
struct line_packet *delay_line_take_due(struct delay_line *line, uint64_t now_ns);
void delay_line_release(struct delay_line *line, struct line_packet *packet);

/* When the first in line is due, or TIME_NEVER. */
uint64_t delay_line_next_ns(const struct delay_line *line);

static inline bool delay_line_is_empty(const struct delay_line *line)
{
	return list_is_empty(&line->waiting) && !line->overtaken;
}

#endif
