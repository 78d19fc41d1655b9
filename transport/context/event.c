#include "transport/context/event.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void event_post(struct context *context, struct udg_event event, enum log_component component,
		enum udg_log_level level, const char *format, ...)
{
	struct queued_event *queued;
	char message[640];
	va_list args;
	size_t size;

	va_start(args, format);
	(void)vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	log_at(&context->log, component, level, "%s", message);
	if (!context->wants_events)
		return;

	size = strlen(message) + 1;
	queued = malloc(sizeof(*queued) + size);
	if (!queued) {
		log_error(&context->log, component, "out of memory; this event is lost: %s",
			  message);
		return;
	}
	queued->event = event;
	queued->event.size = sizeof(event);
	queued->event.time_ns = context_now(context);
	queued->event.message = memcpy(queued->message, message, size);
	list_append(&context->events, &queued->node);
}

struct queued_event *event_take(struct context *context)
{
	struct list *node = list_pop(&context->events);

	return node ? container_of(node, struct queued_event, node) : NULL;
}
