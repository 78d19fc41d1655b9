/* Wake-ups, and the three sources of events: the device, the CM, and what we notice ourselves. */
#ifndef UDGRAM_DEVICE_VERBS_EVENTS_H
#define UDGRAM_DEVICE_VERBS_EVENTS_H

#include "transport/device/verbs/state.h"

/* BLOCKING, both. */
int verbs_events_open(struct verbs_state *verbs);
void verbs_events_close(struct verbs_state *verbs);

/* Makes an event wait for next_event(), or takes it back. Each type waits at most once. */
void verbs_raise(struct verbs_state *verbs, enum device_event_type type);
void verbs_withdraw(struct verbs_state *verbs, enum device_event_type type);

/* Has the next upkeep() make these checks, which are enum verbs_check. */
void verbs_ask_for_checks(struct verbs_state *verbs, uint32_t checks);

/* These are as in struct device_ops. */
int verbs_arm(struct device *device, uint32_t wake_flags);
uint32_t verbs_take_wakeups(struct device *device);
bool verbs_next_event(struct device *device, struct device_event *event);
void verbs_cancel(struct device *device, uint64_t token);

#endif
