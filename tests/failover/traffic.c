#include "tests/failover/traffic.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_S UINT64_C(1000000000)
#define NUMBERS_MAX (UINT64_C(1) << 26)

/* A sender that was held up makes good no more than this, so that no flood follows an outage. */
#define CATCH_UP_NS (NS_PER_S / 100)

void traffic_fail(const char *what, const char *why)
{
	(void)fprintf(stderr, "%s: %s\n", what, why);
	_Exit(1);
}

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static uint64_t word_of(uint64_t number, size_t place)
{
	return number + place * UINT64_C(0x9e3779b97f4a7c15);
}

void traffic_fill(const struct traffic *traffic, uint64_t *words, uint64_t number)
{
	for (size_t i = 0; i < traffic->size / sizeof(*words); i++)
		words[i] = word_of(number, i);
}

/* Returns NUMBERS_MAX or more if the message is not one that traffic_fill() wrote. */
static uint64_t number_of(const struct traffic *traffic, const uint8_t *message, size_t length)
{
	uint64_t number;
	uint64_t word;

	if (length != traffic->size)
		return NUMBERS_MAX;
	memcpy(&number, message, sizeof(number));
	for (size_t i = 0; i < length / sizeof(word); i++) {
		memcpy(&word, &message[i * sizeof(word)], sizeof(word));
		if (word != word_of(number, i))
			return NUMBERS_MAX;
	}
	return number;
}

void traffic_count(struct traffic *traffic, const void *message, size_t length)
{
	const uint64_t number = number_of(traffic, message, length);
	const uint8_t bit = (uint8_t)(1u << number % 8);
	const uint64_t at_ns = now_ns();

	if (number >= NUMBERS_MAX) {
		traffic->corrupt++;
		return;
	}
	if (traffic->seen[number / 8] & bit) {
		traffic->repeated++;
		return;
	}
	traffic->seen[number / 8] |= bit;
	if (number < traffic->end)
		traffic->reordered++;
	else
		traffic->end = number + 1;
	if (traffic->received++ && at_ns - traffic->arrived_at_ns > traffic->longest_gap_ns)
		traffic->longest_gap_ns = at_ns - traffic->arrived_at_ns;
	traffic->arrived_at_ns = at_ns;
}

static void answer(const struct traffic *traffic, const struct traffic_ops *ops, void *transport)
{
	printf("{\"sent\": %" PRIu64 ", \"received\": %" PRIu64 ", \"lost\": %" PRIu64
	       ", \"repeated\": %" PRIu64 ", \"reordered\": %" PRIu64 ", \"corrupt\": %" PRIu64
	       ", \"longest_gap_ms\": %.3f",
	       traffic->sent, traffic->received, traffic->end - traffic->received,
	       traffic->repeated, traffic->reordered, traffic->corrupt,
	       (double)traffic->longest_gap_ns / 1e6);
	if (ops->describe)
		ops->describe(transport);
	puts("}");
	(void)fflush(stdout);
}

/* Whoever gives a command waits for its answer, so one read takes one command. */
static bool obey(struct traffic *traffic)
{
	char line[16] = "";

	if (read(STDIN_FILENO, line, sizeof(line) - 1) <= 0)
		return false;
	if (strcmp(line, "start\n") == 0) {
		traffic->is_sending = true;
		traffic->due_ns = now_ns();
	} else if (strcmp(line, "stop\n") == 0) {
		traffic->is_sending = false;
	} else if (strcmp(line, "mark\n") == 0) {
		traffic->longest_gap_ns = 0;
	} else if (strcmp(line, "status\n") != 0) {
		traffic_fail("unknown command", "give start, stop, mark or status");
	}
	return true;
}

/* Returns how long to wait before the next try. */
static uint64_t send_due(struct traffic *traffic, const struct traffic_ops *ops, void *transport)
{
	const uint64_t interval_ns = NS_PER_S / traffic->rate;
	const uint64_t at_ns = now_ns();

	if (!traffic->is_sending || traffic->sent == NUMBERS_MAX)
		return NS_PER_S;
	if (traffic->due_ns + CATCH_UP_NS < at_ns)
		traffic->due_ns = at_ns - CATCH_UP_NS;
	for (; traffic->due_ns <= at_ns; traffic->due_ns += interval_ns) {
		if (!ops->send(transport, traffic->sent))
			return interval_ns;
		traffic->sent++;
	}
	return traffic->due_ns - at_ns;
}

void traffic_run(struct traffic *traffic, const struct traffic_ops *ops, void *transport, int fd)
{
	struct pollfd watched[] = { { .fd = STDIN_FILENO, .events = POLLIN },
				    { .fd = fd, .events = POLLIN } };

	if (!traffic->rate || !traffic->size || traffic->size % sizeof(uint64_t))
		traffic_fail("bad traffic", "give a rate above zero, and a size that 8 divides");
	traffic->seen = calloc(NUMBERS_MAX / 8, 1);
	if (!traffic->seen)
		traffic_fail("traffic", "out of memory");
	for (;;) {
		const uint64_t wait_ns = send_due(traffic, ops, transport);
		const struct timespec wait = { (time_t)(wait_ns / NS_PER_S),
					       (long)(wait_ns % NS_PER_S) };

		if (ppoll(watched, 2, &wait, NULL) <= 0)
			continue;
		if (watched[1].revents)
			ops->process(transport);
		if (!watched[0].revents)
			continue;
		if (!obey(traffic))
			break;
		answer(traffic, ops, transport);
	}
	free(traffic->seen);
}
