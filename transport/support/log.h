/* One endpoint's log: a level for each component, a sink, and a rate limit. Loop thread only. */
#ifndef UDGRAM_SUPPORT_LOG_H
#define UDGRAM_SUPPORT_LOG_H

#include <udgram.h>

#include "transport/support/clock.h"
#include "transport/support/util.h"

enum log_component {
	LOG_ENDPOINT,
	LOG_DEVICE,
	LOG_WATCHDOG,
	LOG_PEER,
	LOG_MESSAGE,
	LOG_MEMORY,
	LOG_FAULT,
	LOG_COMPONENT_COUNT
};

#define LOG_LINES_PER_SECOND 40

typedef void log_sink(enum udg_log_level level, const char *component, const char *line,
		      void *user);

struct log {
	enum udg_log_level levels[LOG_COMPONENT_COUNT];
	log_sink *sink; /* NULL for standard error */
	void *user;
	struct clock clock;
	uint64_t window_start_ns;
	uint32_t window_lines;
	uint64_t dropped;
	uint64_t dropped_reported;
};

void log_init(struct log *log, struct clock clock, log_sink *sink, void *user);

/* Applies a list such as "warn,watchdog=debug": all of it or, on an error, none. */
int log_configure(struct log *log, const char *levels, struct udg_error *error);

void log_write(struct log *log, enum log_component component, enum udg_log_level level,
	       const char *format, ...) PRINTF_LIKE(4, 5);

/* Says how many lines the rate limit has dropped since it last said so, if any. */
void log_report_dropped(struct log *log);

#define log_at(log, component, level, ...)                                                         \
	do {                                                                                       \
		if (unlikely((log)->levels[component] >= (level)))                                 \
			log_write(log, component, level, __VA_ARGS__);                             \
	} while (0)

#define log_error(log, component, ...) log_at(log, component, UDG_LOG_ERROR, __VA_ARGS__)
#define log_warn(log, component, ...) log_at(log, component, UDG_LOG_WARN, __VA_ARGS__)
#define log_notice(log, component, ...) log_at(log, component, UDG_LOG_NOTICE, __VA_ARGS__)
#define log_info(log, component, ...) log_at(log, component, UDG_LOG_INFO, __VA_ARGS__)
#define log_debug(log, component, ...) log_at(log, component, UDG_LOG_DEBUG, __VA_ARGS__)

#endif
