#include "transport/device/fault/lost_event.h"

#include "transport/support/clock.h"
#include "transport/support/util.h"

/* From a transport that keeps polling. Much longer would look like a stall. */
#define HIDE_MAX_NS (5 * NS_PER_MS)

void lost_event_posted(struct lost_event *lost)
{
	lost->stage = LOST_EVENT_POLLING;
}

void lost_event_armed(struct lost_event *lost)
{
	lost->stage = LOST_EVENT_ARMED;
	lost->rest_ns = 0;
	lost->rest_until_ns = 0;
}

bool lost_event_hides(struct lost_event *lost, bool has_completions, uint64_t now_ns)
{
	if (now_ns < lost->rest_until_ns)
		return false;
	if (lost->stage == LOST_EVENT_ASLEEP && has_completions) {
		*lost = (struct lost_event){ .stage = LOST_EVENT_FOUND };
		return false;
	}
	if (has_completions && lost->hiding && now_ns - lost->hidden_since_ns >= HIDE_MAX_NS) {
		*lost = (struct lost_event){ .rest_ns = MAX(2 * lost->rest_ns, HIDE_MAX_NS),
					     .rest_until_ns = now_ns + lost->rest_ns };
		return false;
	}
	if (!lost->hiding)
		lost->hidden_since_ns = now_ns;
	lost->hiding = has_completions;
	if (lost->stage == LOST_EVENT_ARMED)
		lost->stage = LOST_EVENT_ASLEEP;
	return lost->stage != LOST_EVENT_FOUND;
}

void lost_event_passed_over(struct lost_event *lost)
{
	if (lost->stage == LOST_EVENT_FOUND)
		lost->stage = LOST_EVENT_POLLING;
}

bool lost_event_is_noticed(struct lost_event *lost, bool send_fired)
{
	const bool noticed = lost->stage == LOST_EVENT_FOUND && !send_fired;

	if (noticed || send_fired)
		lost->stage = LOST_EVENT_POLLING;
	return noticed;
}
