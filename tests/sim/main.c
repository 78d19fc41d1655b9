/*
 * Runs random schedules, and names each seed that breaks a promise. They run in a child process,
 * so that a crash or a hang is named too.
 */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/sim/schedule.h"
#include "tests/sim/world.h"

#define FAILURES_MAX 20
#define SEED_LIMIT_S 120
#define EXIT_USAGE 2

struct progress {
	uint64_t seed;
	struct tally tally;
};

static _Noreturn void report_and_exit(const char *message)
{
	fprintf(stderr, "%s\n", message);
	_exit(EXIT_FAILURE);
}

static void run_seeds(struct progress *progress, uint64_t end)
{
	for (; progress->seed < end; progress->seed++) {
		alarm(SEED_LIMIT_S);
		schedule_run(progress->seed, &progress->tally);
	}
}

/* Runs seeds up to `end`. If one fails, progress->seed is left at it. */
static bool run_in_child(struct progress *progress, uint64_t end)
{
	const pid_t child = fork();
	int status;

	if (child == 0) {
		world.on_failure = report_and_exit;
		run_seeds(progress, end);
		exit(EXIT_SUCCESS);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0) {
		perror("cannot run a child process");
		exit(EXIT_FAILURE);
	}
	if (WIFSIGNALED(status))
		fprintf(stderr, "%s\n", strsignal(WTERMSIG(status)));
	return status == 0;
}

static void print_tally(const struct tally *tally)
{
	printf("%" PRIu64 " messages, %" PRIu64 " deliveries, %" PRIu64 " retransmissions, %" PRIu64
	       " zero-copy packets\n",
	       tally->messages, tally->deliveries, tally->retransmits, tally->zero_copy_packets);
	printf("%" PRIu64 " stalls, %" PRIu64 " lost wake-ups, %" PRIu64 " silent peers\n",
	       tally->stalls, tally->lost_wakeups, tally->peer_silences);
	printf("%" PRIu64 " resumes, %" PRIu64 " resets, %" PRIu64 " rebuilds, %" PRIu64
	       " reopens\n",
	       tally->resumes, tally->resets, tally->rebuilds, tally->reopens);
	printf("%" PRIu64 " moves to another path, %" PRIu64 " changes of MTU\n", tally->path_moves,
	       tally->mtu_changes);
}

static int run_range(const char *program, uint64_t first, uint64_t count)
{
	struct progress *progress = mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE,
					 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int failures = 0;

	if (progress == MAP_FAILED) {
		perror("cannot map memory");
		return EXIT_FAILURE;
	}
	progress->seed = first;
	while (failures < FAILURES_MAX && !run_in_child(progress, first + count)) {
		failures++;
		if (progress->seed == first + count)
			break; /* a sanitizer's finding at exit, which belongs to no one seed */
		fprintf(stderr, "seed %" PRIu64 " failed. Replay it with: %s --trace %" PRIu64 "\n",
			progress->seed, program, progress->seed);
		progress->seed++;
	}
	printf("%" PRIu64 " seeds, %d failed\n", progress->seed - first, failures);
	print_tally(&progress->tally);
	return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

static bool parse_number(const char *text, uint64_t *number)
{
	char *end;

	errno = 0;
	*number = strtoull(text, &end, 10);
	return text[0] >= '0' && text[0] <= '9' && *end == '\0' && errno == 0;
}

int main(int argc, char **argv)
{
	uint64_t first = 1;
	uint64_t count;

	if (argc == 3 && strcmp(argv[1], "--trace") == 0 && parse_number(argv[2], &first)) {
		struct progress progress = { .seed = first };

		world.tracing = true;
		run_seeds(&progress, first + 1);
		return EXIT_SUCCESS;
	}
	if ((argc == 2 || (argc == 3 && parse_number(argv[2], &first))) &&
	    parse_number(argv[1], &count))
		return run_range(argv[0], first, count);
	fprintf(stderr, "usage: %s COUNT [FIRST_SEED]\n       %s --trace SEED\n", argv[0], argv[0]);
	return EXIT_USAGE;
}
