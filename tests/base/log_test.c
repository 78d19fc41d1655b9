#include "transport/support/log.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/test.h"

static struct log logger;
static uint64_t now_ns;
static struct heard {
	uint32_t lines;
	char last[1024];
	char drop_report[128];
} heard;

static void sink(enum udg_log_level level, const char *component, const char *line, void *user)
{
	struct heard *into = user;

	into->lines++;
	snprintf(into->last, sizeof(into->last), "%d %s %s", level, component, line);
	if (strstr(line, "rate limit"))
		snprintf(into->drop_report, sizeof(into->drop_report), "%s", line);
}

static void start(const char *levels)
{
	heard = (struct heard){ 0 };
	log_init(&logger, (struct clock){ &now_ns }, sink, &heard);
	CHECK_EQ(log_configure(&logger, levels, NULL), 0);
}

TEST(log_shows_notices_and_hides_info_by_default)
{
	start(NULL);
	log_info(&logger, LOG_PEER, "hidden");
	CHECK_EQ(heard.lines, 0);
	log_notice(&logger, LOG_PEER, "shown %d", 7);
	CHECK_CONTAINS(heard.last, "3 peer shown 7");
}

TEST(log_levels_apply_in_order_to_each_component)
{
	start("peer=info, WARN ,watchdog = debug,,memory=off");
	CHECK_EQ(logger.levels[LOG_PEER], UDG_LOG_WARN);
	CHECK_EQ(logger.levels[LOG_WATCHDOG], UDG_LOG_DEBUG);
	CHECK_EQ(logger.levels[LOG_MEMORY], UDG_LOG_OFF);
}

TEST(log_refuses_a_bad_list_whole_and_says_what_is_allowed)
{
	struct udg_error error;

	start("");
	CHECK_EQ(log_configure(&logger, "debug,watchcat=info", &error), -EINVAL);
	CHECK_CONTAINS(error.message, "\"watchcat\": use endpoint, device, watchdog");
	CHECK_EQ(log_configure(&logger, "debug,peer=loud", &error), -EINVAL);
	CHECK_CONTAINS(error.message, "\"loud\": use off, error");
	CHECK_EQ(log_configure(&logger, "peer=", &error), -EINVAL);
	CHECK_EQ(logger.levels[LOG_ENDPOINT], UDG_LOG_NOTICE);
}

TEST(log_rate_limit_says_how_many_lines_it_dropped)
{
	start("debug");
	for (int i = 0; i < 1000; i++)
		log_error(&logger, LOG_DEVICE, "again");
	CHECK_EQ(heard.lines, LOG_LINES_PER_SECOND);
	now_ns += NS_PER_S;
	log_debug(&logger, LOG_DEVICE, "later");
	CHECK_CONTAINS(heard.drop_report, "dropped 960 lines");
	CHECK_CONTAINS(heard.last, "later");
	log_report_dropped(&logger);
	CHECK_EQ(heard.lines, LOG_LINES_PER_SECOND + 2);
}

TEST(log_stays_within_its_rate_for_a_minute)
{
	start("debug");
	for (int ms = 0; ms < 60000; ms++, now_ns += NS_PER_MS)
		log_write(&logger, LOG_FAULT, (enum udg_log_level)(1 + ms % 5), "line");
	CHECK_LE(heard.lines, 60 * LOG_LINES_PER_SECOND);
	CHECK_EQ(heard.lines - 59 + logger.dropped, 60000);
}

TEST(debug_chatter_does_not_crowd_out_a_warning)
{
	start("debug");
	for (int i = 0; i < 1000; i++)
		log_debug(&logger, LOG_PEER, "chatter");
	log_warn(&logger, LOG_WATCHDOG, "a stall");
	CHECK_CONTAINS(heard.last, "a stall");
}

TEST(log_writes_one_unforgeable_line_to_standard_error)
{
	const int capture = memfd_create("stderr", MFD_CLOEXEC);
	const int saved = dup(STDERR_FILENO);
	char text[128] = "";

	log_init(&logger, (struct clock){ &now_ns }, NULL, NULL);
	dup2(capture, STDERR_FILENO);
	log_warn(&logger, LOG_WATCHDOG, "peer %s", "a\nudgram: forged");
	dup2(saved, STDERR_FILENO);
	CHECK(pread(capture, text, sizeof(text) - 1, 0) > 0);
	CHECK(strcmp(text, "udgram: warn: watchdog: peer a?udgram: forged\n") == 0);
	close(capture);
	close(saved);
}
