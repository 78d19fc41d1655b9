#include "transport/support/log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "transport/support/error.h"
#include "transport/support/text.h"

#define LOG_LINE_MAX 768

static const char *const component_names[LOG_COMPONENT_COUNT] = {
	[LOG_ENDPOINT] = "endpoint", [LOG_DEVICE] = "device",	[LOG_WATCHDOG] = "watchdog",
	[LOG_PEER] = "peer",	     [LOG_MESSAGE] = "message", [LOG_MEMORY] = "memory",
	[LOG_FAULT] = "fault",
};

static const char *const level_names[] = {
	[UDG_LOG_OFF] = "off",	     [UDG_LOG_ERROR] = "error", [UDG_LOG_WARN] = "warn",
	[UDG_LOG_NOTICE] = "notice", [UDG_LOG_INFO] = "info",	[UDG_LOG_DEBUG] = "debug",
};

/* How much of a second's lines may be gone before a level is dropped: chatter goes first. */
static const uint32_t level_allowance[] = {
	[UDG_LOG_ERROR] = LOG_LINES_PER_SECOND,
	[UDG_LOG_WARN] = LOG_LINES_PER_SECOND * 9 / 10,
	[UDG_LOG_NOTICE] = LOG_LINES_PER_SECOND * 7 / 10,
	[UDG_LOG_INFO] = LOG_LINES_PER_SECOND / 2,
	[UDG_LOG_DEBUG] = LOG_LINES_PER_SECOND / 2,
};

void log_init(struct log *log, struct clock clock, log_sink *sink, void *user)
{
	*log = (struct log){
		.sink = sink, .user = user, .clock = clock, .window_start_ns = clock_now(clock)
	};
	for (size_t i = 0; i < LOG_COMPONENT_COUNT; i++)
		log->levels[i] = UDG_LOG_NOTICE;
}

/* A stretch of the list of levels. */
struct word {
	const char *start;
	int length;
};

static struct word word_between(const char *start, const char *end)
{
	while (start < end && *start == ' ')
		start++;
	while (end > start && end[-1] == ' ')
		end--;
	return (struct word){ start, (int)MIN(end - start, 64) };
}

static int word_find(struct word word, const char *const *names, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (strlen(names[i]) == (size_t)word.length &&
		    strncasecmp(names[i], word.start, (size_t)word.length) == 0)
			return (int)i;
	return -1;
}

/* One item: "LEVEL", "COMPONENT=LEVEL" or nothing. */
static int apply_item(enum udg_log_level *levels, const char *start, const char *end,
		      struct udg_error *error)
{
	const char *equals = memchr(start, '=', (size_t)(end - start));
	const struct word level_word = word_between(equals ? equals + 1 : start, end);
	const int level = word_find(level_word, level_names, ARRAY_SIZE(level_names));
	int component = -1;

	if (equals) {
		const struct word word = word_between(start, equals);

		component = word_find(word, component_names, LOG_COMPONENT_COUNT);
		if (component < 0)
			return error_set(error, -EINVAL,
					 "unknown log component \"%.*s\": use endpoint, device, "
					 "watchdog, peer, message, memory or fault",
					 word.length, word.start);
	} else if (level_word.length == 0) {
		return 0;
	}
	if (level < 0)
		return error_set(error, -EINVAL,
				 "unknown log level \"%.*s\": use off, error, warn, notice, info "
				 "or debug, as in \"warn,watchdog=debug\"",
				 level_word.length, level_word.start);
	for (int i = 0; i < LOG_COMPONENT_COUNT; i++)
		if (component < 0 || component == i)
			levels[i] = (enum udg_log_level)level;
	return 0;
}

int log_configure(struct log *log, const char *levels, struct udg_error *error)
{
	enum udg_log_level wanted[LOG_COMPONENT_COUNT];

	memcpy(wanted, log->levels, sizeof(wanted));
	while (levels && *levels) {
		const char *end = strchrnul(levels, ',');
		const int result = apply_item(wanted, levels, end, error);

		if (result < 0)
			return result;
		levels = *end ? end + 1 : end;
	}
	memcpy(log->levels, wanted, sizeof(wanted));
	return 0;
}

static void emit(const struct log *log, enum log_component component, enum udg_log_level level,
		 const char *line)
{
	if (log->sink)
		log->sink(level, component_names[component], line, log->user);
	else
		(void)fprintf(stderr, "udgram: %s: %s: %s\n", level_names[level],
			      component_names[component], line);
}

void log_report_dropped(struct log *log)
{
	const uint64_t count = log->dropped - log->dropped_reported;
	char line[80];

	if (count == 0)
		return;
	(void)snprintf(line, sizeof(line), "the log's rate limit dropped %" PRIu64 " line%s", count,
		       count == 1 ? "" : "s");
	log->dropped_reported = log->dropped;
	log->window_lines++;
	emit(log, LOG_ENDPOINT, UDG_LOG_WARN, line);
}

static bool admit_line(struct log *log, enum udg_log_level level)
{
	const uint64_t now_ns = clock_now(log->clock);

	if (now_ns - log->window_start_ns >= NS_PER_S) {
		log->window_start_ns = now_ns;
		log->window_lines = 0;
		log_report_dropped(log);
	}
	if (log->window_lines >= level_allowance[level]) {
		log->dropped++;
		return false;
	}
	log->window_lines++;
	return true;
}

void log_write(struct log *log, enum log_component component, enum udg_log_level level,
	       const char *format, ...)
{
	const int saved_errno = errno;
	char line[LOG_LINE_MAX];
	va_list args;

	if (admit_line(log, level)) {
		va_start(args, format);
		(void)vsnprintf(line, sizeof(line), format, args);
		va_end(args);
		text_make_one_line(line);
		emit(log, component, level, line);
	}
	errno = saved_errno;
}
