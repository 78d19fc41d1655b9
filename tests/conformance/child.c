#include "tests/conformance/child.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define ROLE "UDGRAM_TEST_CHILD"
#define WORDS_MAX 32

bool is_child(void)
{
	return getenv(ROLE) != NULL;
}

/* The channel is the child's standard input. */
struct child child_start(const char *test)
{
	char *const words[] = { "env", (ROLE "=1"), program_invocation_name, (char *)test, NULL };
	posix_spawn_file_actions_t actions;
	struct child child;
	int ends[2];

	CHECK_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
	CHECK_EQ(posix_spawnp(&child.pid, words[0], &actions, NULL, words, environ), 0);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	child.channel = ends[0];
	return child;
}

void child_tell(const char *text)
{
	CHECK(send(STDIN_FILENO, text, strlen(text) + 1, MSG_NOSIGNAL) > 0);
}

struct test_name child_hear(const struct child *child)
{
	struct test_name name = { "" };

	CHECK(recv(child->channel, name.text, sizeof(name.text) - 1, 0) > 0);
	return name;
}

void child_serve(void)
{
	char unused;

	while (recv(STDIN_FILENO, &unused, 1, MSG_DONTWAIT) != 0)
		nodes_turn(10);
}

static int wait_for(pid_t pid)
{
	int status;

	CHECK_EQ(waitpid(pid, &status, 0), pid);
	return status;
}

void child_finish(const struct child *child)
{
	close(child->channel);
	CHECK_EQ(wait_for(child->pid), 0);
}

void child_kill(const struct child *child)
{
	CHECK_EQ(kill(child->pid, SIGKILL), 0);
	CHECK(WIFSIGNALED(wait_for(child->pid)));
	close(child->channel);
}

void run_command(const char *format, ...)
{
	char line[256];
	char *rest = line;
	char *words[WORDS_MAX + 1] = { line };
	va_list args;
	pid_t pid;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	for (size_t i = 0; rest && i < WORDS_MAX; i++)
		words[i] = strsep(&rest, " ");
	CHECK_EQ(posix_spawnp(&pid, words[0], NULL, NULL, words, environ), 0);
	CHECK_EQ(wait_for(pid), 0);
}
