#include "transport/device/fault/lost_event.h"

#include "transport/support/clock.h"

/* From a transport that keeps polling. Much longer would look like a stall. */
#define HIDE_MAX_NS (5 * NS_PER_MS)

void lost_event_stirred(struct lost_event *lost)
{
	if (lost->stage != LOST_EVENT_DORMANT)
		lost->stage = LOST_EVENT_POLLING;
}

void lost_event_armed(struct lost_event *lost, bool for_sends)
{
	if (for_sends)
		lost->stage = LOST_EVENT_ARMED;
	else if (lost->stage == LOST_EVENT_DORMANT)
		lost->stage = LOST_EVENT_POLLING;
}

enum lost_event_verdict lost_event_polled(struct lost_event *lost, bool has_completions,
					  uint64_t now_ns)
{
	if (lost->stage == LOST_EVENT_DORMANT)
		return LOST_EVENT_SHOW;
	if (lost->stage == LOST_EVENT_ASLEEP && has_completions) {
		*lost = (struct lost_event){ .stage = LOST_EVENT_POLLING };
		return LOST_EVENT_FOUND;
	}
	if (has_completions && lost->hiding && now_ns - lost->hidden_since_ns >= HIDE_MAX_NS) {
		*lost = (struct lost_event){ .stage = LOST_EVENT_DORMANT };
		return LOST_EVENT_SHOW;
	}
	if (!lost->hiding)
		lost->hidden_since_ns = now_ns;
	lost->hiding = has_completions;
	if (lost->stage == LOST_EVENT_ARMED)
		lost->stage = LOST_EVENT_ASLEEP;
	return LOST_EVENT_HIDE;
}
