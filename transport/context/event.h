/*
 * Events for the application. They are queued where they happen and delivered later in the turn,
 * so that no layer has to survive a callback in the middle of changing its own state.
 */
#ifndef UDGRAM_CONTEXT_EVENT_H
#define UDGRAM_CONTEXT_EVENT_H

#include "transport/context/context.h"

struct queued_event {
	struct list node;
	struct udg_event event;
	char message[];
};

/* Fills in the size, time and message of `event`, logs the message, and queues it. */
void event_post(struct context *context, struct udg_event event, enum log_component component,
		enum udg_log_level level, const char *format, ...) PRINTF_LIKE(5, 6);

/* The oldest, for the caller to free(), or NULL. */
struct queued_event *event_take(struct context *context);

#endif
