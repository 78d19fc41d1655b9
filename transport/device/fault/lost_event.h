/*
 * The event-lost fault: completions that land just after the poll that follows arming, and raise
 * no wake-up. It reads no clock and touches no device.
 */
#ifndef UDGRAM_DEVICE_FAULT_LOST_EVENT_H
#define UDGRAM_DEVICE_FAULT_LOST_EVENT_H

#include <stdbool.h>
#include <stdint.h>

/* How far the loss has come. */
enum lost_event_stage {
	LOST_EVENT_POLLING,
	LOST_EVENT_ARMED,
	LOST_EVENT_ASLEEP, /* the transport has armed, and then polled in vain */
	LOST_EVENT_FOUND   /* a later poll has just found the completions */
};

/* All zero at the fault's start. */
struct lost_event {
	enum lost_event_stage stage;
	bool hiding;
	uint64_t hidden_since_ns;
	/* A transport that never sleeps has no wake-up to lose, and is tried ever more rarely. */
	uint64_t rest_ns;
	uint64_t rest_until_ns;
};

void lost_event_posted(struct lost_event *lost);
void lost_event_armed(struct lost_event *lost);

/* For a poll of the send CQ. Returns whether it is to come back empty. */
bool lost_event_hides(struct lost_event *lost, bool has_completions, uint64_t now_ns);

/* The transport goes on to its receives. If it found completions, it found them by chance. */
void lost_event_passed_over(struct lost_event *lost);

/* It asks which wake-ups fired. Returns true if it has thereby seen the loss, which is the cure. */
bool lost_event_is_noticed(struct lost_event *lost, bool send_fired);

#endif
