/*
 * A second process for a test: this program again, running only that test, which takes the
 * child's part when is_child() says so.
 */
#ifndef UDGRAM_TESTS_CONFORMANCE_CHILD_H
#define UDGRAM_TESTS_CONFORMANCE_CHILD_H

#include <sys/types.h>

#include "tests/support/node.h"

struct child {
	pid_t pid;
	int channel;
};

bool is_child(void);
struct child child_start(const char *test);

/* The child sends a line, such as its address, and the parent waits for it. */
void child_tell(const char *text);
struct test_name child_hear(const struct child *child);

/* In the child: runs its nodes until the parent has gone, or has called child_finish(). */
void child_serve(void);

/* Checks that the child's part of the test passed. */
void child_finish(const struct child *child);
void child_kill(const struct child *child);

/* Runs a command, given as words with single spaces between, and checks that it succeeded. */
void run_command(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
