#include "transport/device/fault/wrapper.h"

/* When several wait, the worst goes first, and a port goes down before it comes up. */
static const enum device_event_type event_order[] = {
	DEVICE_EVENT_FATAL,	DEVICE_EVENT_CQ_ERROR, DEVICE_EVENT_QP_ERROR,
	DEVICE_EVENT_PORT_DOWN, DEVICE_EVENT_PORT_UP,  DEVICE_EVENT_ADDRESS_CHANGE,
	DEVICE_EVENT_UPKEEP,
};

static void raise_event(struct fault_device *fault, enum device_event_type type)
{
	fault->events |= FAULT_BIT(type);
}

static void withdraw_event(struct fault_device *fault, enum device_event_type type)
{
	fault->events &= ~FAULT_BIT(type);
}

bool fault_device_take_event(struct fault_device *fault, struct device_event *event)
{
	for (size_t i = 0; fault->events && i < ARRAY_SIZE(event_order); i++) {
		if (fault->events & FAULT_BIT(event_order[i])) {
			withdraw_event(fault, event_order[i]);
			*event = (struct device_event){ .type = event_order[i] };
			return true;
		}
	}
	return false;
}

static void strike(struct fault_device *fault, enum fault_kind kind)
{
	log_info(fault->queue.log, LOG_FAULT, "injecting %s", fault_kind_name(kind));
	switch (kind) {
	case FAULT_EVENT_LOST:
		fault->lost_event = (struct lost_event){ .stage = LOST_EVENT_POLLING };
		break;
	case FAULT_QP_ERROR:
		raise_event(fault, DEVICE_EVENT_QP_ERROR);
		break;
	case FAULT_CQ_ERROR:
		raise_event(fault, DEVICE_EVENT_CQ_ERROR);
		break;
	case FAULT_PORT_DOWN:
		withdraw_event(fault, DEVICE_EVENT_PORT_UP);
		raise_event(fault, DEVICE_EVENT_PORT_DOWN);
		break;
	case FAULT_GID_CHANGE:
		atomic_fetch_add(&fault->handles.generation, 1);
		raise_event(fault, DEVICE_EVENT_ADDRESS_CHANGE);
		break;
	case FAULT_DEVICE_FATAL:
		atomic_store(&fault->plan->gone_until_ns, fault->plan->schedule.ends_ns[kind]);
		atomic_store(&fault->dead, true);
		fault->events = FAULT_BIT(DEVICE_EVENT_FATAL);
		break;
	default: /* the other faults raise no event */
		break;
	}
}

static void show_changes(struct fault_device *fault)
{
	const uint32_t active = fault_schedule_active(&fault->plan->schedule);
	const bool gid_missing = fault_is_timed(fault->plan, FAULT_GID_CHANGE);

	if (fault->shown & ~active & FAULT_BIT(FAULT_PORT_DOWN))
		raise_event(fault, DEVICE_EVENT_PORT_UP);
	if (fault->gid_missing && !gid_missing)
		raise_event(fault, DEVICE_EVENT_ADDRESS_CHANGE);
	fault->gid_missing = gid_missing;
	atomic_store(&fault->plan->hung_until_ns,
		     fault->plan->schedule.ends_ns[FAULT_FIRMWARE_HANG]);
	for (enum fault_kind kind = 0; kind < FAULT_KIND_COUNT; kind++)
		if (active & ~fault->shown & FAULT_BIT(kind))
			strike(fault, kind);
	fault->shown = active;
}

void fault_device_pump(struct fault_device *fault)
{
	fault_queue_pump(&fault->queue);
	/* The wake-up that the transport asked for must cover these sends too. */
	if (fault->send_armed && !fault_is_active(fault->plan, FAULT_EVENT_LOST))
		(void)fault->inner->ops->arm(fault->inner, WAKE_SEND);
	(void)feed_reap(fault->queue.feed);
}

/* start() runs on a helper thread, so the first operation does what it could not. */
static void adopt(struct fault_device *fault)
{
	fault->is_adopted = true;
	fault->plan->deadline_ns = &fault->device.deadline_ns;
	if (fault->line_requested)
		delay_line_adopt(&fault->queue.line, fault->queue.log);
	fault_schedule_expire(&fault->plan->schedule, clock_now(fault->plan->clock));
	fault_device_cure(fault, FAULT_CURE_REOPEN);
}

bool fault_device_enter(struct fault_device *fault)
{
	struct fault_schedule *schedule = &fault->plan->schedule;
	uint64_t due_ns;
	uint64_t now_ns;

	if (unlikely(!fault->is_adopted))
		adopt(fault);
	if (unlikely(atomic_load(&fault->dead)))
		return false;
	if (unlikely(!fault->line_requested && atomic_load(&fault->plan->needs_delay_line))) {
		fault->line_requested = true;
		raise_event(fault, DEVICE_EVENT_UPKEEP);
	}
	due_ns = MIN(schedule->next_ns, fault_queue_due_ns(&fault->queue));
	if (due_ns == TIME_NEVER)
		return true;
	now_ns = clock_now(fault->plan->clock);
	if (schedule->next_ns <= now_ns) {
		fault_schedule_advance(schedule, now_ns);
		show_changes(fault);
		if (atomic_load(&fault->dead))
			return false;
	}
	if (due_ns <= now_ns)
		fault_device_pump(fault);
	return true;
}

bool fault_device_wakeup_is_due(const struct fault_device *fault)
{
	return fault->send_armed && !fault->queue.feed->error && !fault_device_holds_cqes(fault) &&
	       !fault_is_active(fault->plan, FAULT_EVENT_LOST) &&
	       fault_queue_has_completions(&fault->queue);
}

void fault_device_leave(struct fault_device *fault)
{
	uint64_t due_ns = TIME_NEVER;

	if (!atomic_load(&fault->dead)) {
		due_ns = MIN(fault->inner->deadline_ns, fault->plan->schedule.next_ns);
		due_ns = MIN(due_ns, fault_queue_deadline_ns(&fault->queue));
		if (fault->discarding || fault_device_wakeup_is_due(fault))
			due_ns = 0;
	}
	fault->device.deadline_ns = fault->events ? 0 : due_ns;
}

void fault_device_cure(struct fault_device *fault, enum fault_cure cure)
{
	const uint32_t treated = fault_schedule_cure(&fault->plan->schedule, cure);

	if (treated & FAULT_BIT(FAULT_QP_ERROR))
		withdraw_event(fault, DEVICE_EVENT_QP_ERROR);
	if (treated & FAULT_BIT(FAULT_CQ_ERROR))
		withdraw_event(fault, DEVICE_EVENT_CQ_ERROR);
	fault->shown &= ~treated;
	show_changes(fault);
}
