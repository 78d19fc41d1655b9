/*
 * The send queue that the transport sees. Each send waits its turn, meets the faults in force,
 * and then is flushed, failed, dropped, copied to the delay line or fed to the inner device.
 */
#ifndef UDGRAM_DEVICE_FAULT_QUEUE_H
#define UDGRAM_DEVICE_FAULT_QUEUE_H

#include "transport/device/fault/feed.h"
#include "transport/device/fault/plan_state.h"

/* tail <= issued <= head. Sends from `issued` on have yet to meet their fate. */
struct fault_queue {
	struct fault_plan *plan;
	struct fault_handles *handles;
	struct log *log;
	struct feed *feed;
	struct delay_line line;
	struct fault_send *sends;
	uint32_t mask;
	uint32_t head;
	uint32_t issued;
	uint32_t tail;
	enum qp_state state; /* READY, SEND_ERROR, or ERROR after a drain */
	bool raw;
	bool paused; /* the inner device is in a CONTROL operation that forbids posting */
};

void fault_queue_init(struct fault_queue *queue, struct fault_plan *plan,
		      struct fault_handles *handles, bool raw);
int fault_queue_start(struct fault_queue *queue, uint32_t depth, struct log *log);
/* BLOCKING. The inner queues must be gone. */
void fault_queue_fini(struct fault_queue *queue);

bool fault_queue_is_data(const struct fault_queue *queue, const uint8_t *packet, uint32_t length);

/* Returns how many there was room for. A path with no handle marks a probe. */
uint32_t fault_queue_add(struct fault_queue *queue, const struct tx_desc *descs, uint32_t count,
			 uint64_t first_id);

/* Issues the sends, and the delayed packets, that nothing holds back. */
void fault_queue_pump(struct fault_queue *queue);

/* When fault_queue_pump() next has something to do by the clock, or TIME_NEVER. */
uint64_t fault_queue_due_ns(const struct fault_queue *queue);
/* The same, but later while the inner queue is full: when to be woken for it. */
uint64_t fault_queue_deadline_ns(const struct fault_queue *queue);

bool fault_queue_has_completions(const struct fault_queue *queue);
uint32_t fault_queue_take_completions(struct fault_queue *queue, struct tx_completion *completions,
				      uint32_t max);

/* Forgets the transport's sends. What is in the delay line is on the wire, and stays. */
void fault_queue_clear(struct fault_queue *queue);

#endif
