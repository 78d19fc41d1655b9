/*
 * What the fault device has posted to one inner QP. Packets get added and withheld on the way, so
 * the inner queue has ids of its own, and its own count against its depth.
 */
#ifndef UDGRAM_DEVICE_FAULT_FEED_H
#define UDGRAM_DEVICE_FAULT_FEED_H

#include "transport/device/fault/line.h"

/* One of the transport's sends. */
struct fault_send {
	const struct tx_desc *desc;
	struct tx_completion completion;
	bool signalled;
	bool done;
};

/* Whom an inner send is for: one of these, or neither once it has been refused. */
struct feed_owner {
	struct fault_send *send;
	struct line_packet *packet;
};

/* tail <= posted <= staged, and they serve as the inner ids. */
struct feed {
	struct device *inner;
	struct delay_line *line;
	struct tx_desc *descs;
	struct feed_owner *owners;
	uint64_t mask;
	/* The id at index zero. An empty ring starts over, so that a batch seldom wraps. */
	uint64_t origin;
	uint64_t staged;
	uint64_t posted;
	uint64_t tail;
	uint32_t depth;
	int error;		     /* what broke the inner queue, if anything has */
	struct parked_queue *parked; /* the inner QP, once a rebuild has replaced it */
};

struct feed *feed_create(struct device *inner, struct delay_line *line, uint32_t depth);
void feed_destroy(struct feed *feed);

static inline uint64_t feed_index(const struct feed *feed, uint64_t id)
{
	return (id - feed->origin) & feed->mask;
}

static inline bool feed_has_room(const struct feed *feed)
{
	return feed->staged - feed->tail < feed->depth;
}

/* The feed must have room. `path` is the inner device's. */
static inline void feed_stage(struct feed *feed, const struct tx_desc *desc,
			      const struct device_path *path, struct feed_owner owner)
{
	const uint64_t index = feed_index(feed, feed->staged++);

	feed->descs[index] = *desc;
	feed->descs[index].path = path;
	feed->owners[index] = owner;
}

void feed_post(struct feed *feed);

/* Polls the inner device and passes each outcome to its owner. True if that made room. */
bool feed_reap(struct feed *feed);

/* For when the inner QP has let go of everything. No `send` is touched. */
void feed_abandon(struct feed *feed);

#endif
