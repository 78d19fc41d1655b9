#include "transport/device/fault/queue.h"

#include <errno.h>
#include <stdlib.h>

#include "transport/wire/wire.h"

/* How long a reordered packet waits for another to pass it. */
#define OVERTAKE_WAIT_NS (5 * NS_PER_MS)
/* A full delay line holds up sends if it has room again this soon, far short of any stall. */
#define BACKPRESSURE_MAX_NS (5 * NS_PER_MS)
/* The transport arms no wake-up for the sends that the delay line waits behind. */
#define FULL_FEED_RETRY_NS NS_PER_MS
/* One send can need room for a packet and its duplicate. */
#define COPIES_MAX 2u

#define FREEZING_FAULTS                                                                            \
	(FAULT_BIT(FAULT_STALL) | FAULT_BIT(FAULT_WEDGE) | FAULT_BIT(FAULT_CQ_ERROR) |             \
	 FAULT_BIT(FAULT_PORT_DOWN))

void fault_queue_init(struct fault_queue *queue, struct fault_plan *plan,
		      struct fault_handles *handles, bool raw)
{
	*queue = (struct fault_queue){ .plan = plan, .handles = handles, .raw = raw };
	delay_line_init(&queue->line, handles->inner);
}

int fault_queue_start(struct fault_queue *queue, uint32_t depth, struct log *log)
{
	const uint32_t size = round_up_pow2(depth);

	queue->log = log;
	queue->mask = size - 1;
	queue->sends = calloc(size, sizeof(*queue->sends));
	queue->feed = feed_create(queue->handles->inner, &queue->line, depth);
	if (!queue->sends || !queue->feed) {
		fault_queue_fini(queue);
		return -ENOMEM;
	}
	return 0;
}

void fault_queue_fini(struct fault_queue *queue)
{
	delay_line_fini(&queue->line);
	feed_destroy(queue->feed);
	free(queue->sends);
	queue->feed = NULL;
	queue->sends = NULL;
}

bool fault_queue_is_data(const struct fault_queue *queue, const uint8_t *packet, uint32_t length)
{
	return queue->raw ? length > 0 : wire_carries_messages(packet, length);
}

static bool carries_data(const struct fault_queue *queue, const struct tx_desc *desc)
{
	return (desc->flags & TX_GATHER) || fault_queue_is_data(queue, desc->data, desc->length);
}

uint32_t fault_queue_add(struct fault_queue *queue, const struct tx_desc *descs, uint32_t count,
			 uint64_t first_id)
{
	struct fault_plan *plan = queue->plan;
	const uint32_t taken = MIN(count, queue->feed->depth - (queue->head - queue->tail));

	for (uint32_t i = 0; i < taken; i++)
		queue->sends[queue->head++ & queue->mask] =
			(struct fault_send){ .desc = &descs[i],
					     .completion = { .id = first_id + i },
					     .signalled = descs[i].flags & TX_SIGNALLED };
	for (uint32_t i = 0; unlikely(plan->schedule.waits_for_data) && i < taken; i++)
		if (carries_data(queue, &descs[i]))
			fault_plan_first_data(plan);
	return taken;
}

static void finish(struct fault_send *send, enum tx_status status)
{
	send->completion.status = status;
	send->done = true;
}

static bool line_can_move(const struct fault_queue *queue)
{
	return !queue->paused && queue->state != QP_STATE_ERROR && !queue->feed->error &&
	       !fault_is_active(queue->plan, FAULT_PORT_DOWN);
}

static void feed_from_line(struct fault_queue *queue, uint64_t now_ns)
{
	struct delay_line *line = &queue->line;

	if (line->overtaken && line->overtaken->due_ns <= now_ns)
		delay_line_let_in(line, now_ns + queue->plan->delay_ns);
	while (!list_is_empty(&line->waiting) && line_can_move(queue) &&
	       feed_has_room(queue->feed)) {
		struct line_packet *packet = delay_line_take_due(line, now_ns);

		if (!packet)
			return;
		feed_stage(queue->feed, &packet->desc, packet->desc.path,
			   (struct feed_owner){ .packet = packet });
	}
}

static void pass(struct fault_queue *queue, struct fault_send *send, const struct device_path *path)
{
	feed_stage(queue->feed, send->desc, path, (struct feed_owner){ .send = send });
}

/* Returns false if the send has to wait. A line that stays full drops it, as a switch would. */
static bool pass_bad_fabric(struct fault_queue *queue, struct fault_send *send, uint64_t now_ns)
{
	struct fault_plan *plan = queue->plan;
	struct delay_line *line = &queue->line;
	const struct fault_path *path = send->desc->path->handle;
	const bool can_copy = fault_plan_copies_packets(plan) && line->state == DELAY_LINE_READY;
	const uint64_t due_ns = now_ns + plan->delay_ns;
	struct packet_fate fate;

	/* upkeep() is about to bring the line, unless the firmware keeps it from registering. */
	if (fault_plan_copies_packets(plan) && line->state == DELAY_LINE_ABSENT &&
	    !fault_is_active(plan, FAULT_FIRMWARE_HANG))
		return false;
	if (can_copy && line->free_count < COPIES_MAX &&
	    (delay_line_next_ns(line) <= now_ns + BACKPRESSURE_MAX_NS ||
	     queue->feed->tail != queue->feed->staged))
		return false;
	fate = fault_plan_draw(plan, carries_data(queue, send->desc));
	if (fate.drop) {
		finish(send, TX_STATUS_OK);
		return true;
	}
	if (can_copy && fate.reorder && !line->overtaken && line->free_count > 0) {
		delay_line_set_aside(line, send->desc, now_ns + OVERTAKE_WAIT_NS);
		finish(send, TX_STATUS_OK);
	} else {
		if (can_copy && plan->delay_ns) {
			delay_line_append(line, send->desc, due_ns);
			finish(send, TX_STATUS_OK);
		} else {
			pass(queue, send, &path->inner);
		}
		delay_line_let_in(line, due_ns);
	}
	if (fate.duplicate)
		delay_line_append(line, send->desc, due_ns);
	feed_from_line(queue, now_ns);
	return true;
}

/* Without a length it waits for data, so that the application sees the send that failed. */
static bool meets_send_error(const struct fault_queue *queue, const struct fault_send *send)
{
	return fault_is_active(queue->plan, FAULT_SEND_ERROR) &&
	       (fault_is_timed(queue->plan, FAULT_SEND_ERROR) || carries_data(queue, send->desc));
}

/* Returns false if the send has to wait. */
static bool issue(struct fault_queue *queue, struct fault_send *send, uint64_t now_ns)
{
	const struct fault_plan *plan = queue->plan;
	const struct fault_path *path = send->desc->path->handle;

	if (queue->state != QP_STATE_READY || fault_is_active(plan, FAULT_QP_ERROR)) {
		finish(send, TX_STATUS_FLUSHED);
		return true;
	}
	if ((fault_schedule_active(&plan->schedule) & FREEZING_FAULTS) ||
	    !feed_has_room(queue->feed))
		return false;
	if (meets_send_error(queue, send)) {
		finish(send, TX_STATUS_FAILED);
		queue->state = QP_STATE_SEND_ERROR;
	} else if (!path) {
		pass(queue, send, queue->handles->inner->self);
	} else if (path->generation != atomic_load(&queue->handles->generation) ||
		   fault_is_timed(plan, FAULT_GID_CHANGE)) {
		finish(send, TX_STATUS_OK);
	} else if (fault_plan_has_bad_fabric(plan)) {
		return pass_bad_fabric(queue, send, now_ns);
	} else {
		pass(queue, send, &path->inner);
	}
	return true;
}

/* The usual case, kept apart from issue() for speed: no fault is in force. */
static void pass_unharmed(struct fault_queue *queue)
{
	const uint32_t generation = atomic_load(&queue->handles->generation);
	struct feed feed = *queue->feed;
	uint32_t next = queue->issued;

	for (const uint32_t head = queue->head; next != head && feed_has_room(&feed); next++) {
		struct fault_send *send = &queue->sends[next & queue->mask];
		const struct fault_path *path = send->desc->path->handle;

		if (!path || path->generation != generation)
			break;
		feed_stage(&feed, send->desc, &path->inner, (struct feed_owner){ .send = send });
	}
	queue->feed->staged = feed.staged;
	queue->issued = next;
}

static bool is_sound(const struct fault_queue *queue)
{
	return queue->state == QP_STATE_READY && !fault_schedule_active(&queue->plan->schedule) &&
	       !fault_plan_has_bad_fabric(queue->plan);
}

void fault_queue_pump(struct fault_queue *queue)
{
	const bool needs_time =
		!delay_line_is_empty(&queue->line) ||
		(queue->issued != queue->head && fault_plan_has_bad_fabric(queue->plan));
	const uint64_t now_ns = needs_time ? clock_now(queue->plan->clock) : 0;

	if (unlikely(queue->paused))
		return;
	do {
		feed_from_line(queue, now_ns);
		if (queue->issued != queue->head && is_sound(queue))
			pass_unharmed(queue);
		while (queue->issued != queue->head &&
		       issue(queue, &queue->sends[queue->issued & queue->mask], now_ns))
			queue->issued++;
		feed_post(queue->feed);
	} while ((queue->issued != queue->head || delay_line_next_ns(&queue->line) <= now_ns) &&
		 feed_reap(queue->feed));
}

uint64_t fault_queue_due_ns(const struct fault_queue *queue)
{
	const struct delay_line *line = &queue->line;

	if (delay_line_is_empty(line) || !line_can_move(queue))
		return TIME_NEVER;
	return MIN(delay_line_next_ns(line),
		   line->overtaken ? line->overtaken->due_ns : TIME_NEVER);
}

uint64_t fault_queue_deadline_ns(const struct fault_queue *queue)
{
	const uint64_t due_ns = fault_queue_due_ns(queue);

	if (due_ns == TIME_NEVER || feed_has_room(queue->feed))
		return due_ns;
	return MAX(due_ns, clock_now(queue->plan->clock) + FULL_FEED_RETRY_NS);
}

bool fault_queue_has_completions(const struct fault_queue *queue)
{
	for (uint32_t i = queue->tail; i != queue->issued; i++) {
		const struct fault_send *send = &queue->sends[i & queue->mask];

		if (!send->done || send->signalled || send->completion.status != TX_STATUS_OK)
			return send->done;
	}
	return false;
}

uint32_t fault_queue_take_completions(struct fault_queue *queue, struct tx_completion *completions,
				      uint32_t max)
{
	const struct tx_completion *good = NULL; /* the newest of a run confirms all of it */
	const struct fault_send *const sends = queue->sends;
	const uint32_t issued = queue->issued;
	const uint32_t mask = queue->mask;
	uint32_t tail = queue->tail;
	uint32_t count = 0;

	for (; tail != issued && sends[tail & mask].done && count < max; tail++) {
		const struct fault_send *send = &sends[tail & mask];

		if (likely(send->completion.status == TX_STATUS_OK)) {
			good = send->signalled ? &send->completion : good;
			continue;
		}
		if (good)
			completions[count++] = *good;
		good = NULL;
		if (count == max)
			break;
		completions[count++] = send->completion;
	}
	if (good)
		completions[count++] = *good;
	queue->tail = tail;
	return count;
}

void fault_queue_clear(struct fault_queue *queue)
{
	queue->tail = queue->head;
	queue->issued = queue->head;
	queue->state = QP_STATE_READY;
}
