/*
 * The event-lost fault: completions that land just after the poll that follows arming, and raise
 * no wake-up. It reads no clock and touches no device.
 */
#ifndef UDGRAM_DEVICE_FAULT_LOST_EVENT_H
#define UDGRAM_DEVICE_FAULT_LOST_EVENT_H

#include <stdbool.h>
#include <stdint.h>

/* How near the transport is to relying on a wake-up. */
enum lost_event_stage {
	LOST_EVENT_POLLING,
	LOST_EVENT_ARMED,
	LOST_EVENT_ASLEEP, /* it has armed, and then polled in vain */
	LOST_EVENT_DORMANT /* it seems never to sleep, and so has no wake-up to lose */
};

enum lost_event_verdict {
	LOST_EVENT_HIDE,
	LOST_EVENT_SHOW,
	LOST_EVENT_FOUND /* show them: the wake-up has been lost, and this poll is the cure */
};

struct lost_event {
	enum lost_event_stage stage;
	bool hiding;
	uint64_t hidden_since_ns;
};

/* A post, or a wake-up that did fire. */
void lost_event_stirred(struct lost_event *lost);
void lost_event_armed(struct lost_event *lost, bool for_sends);
enum lost_event_verdict lost_event_polled(struct lost_event *lost, bool has_completions,
					  uint64_t now_ns);

#endif
