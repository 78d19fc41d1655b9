#include "tests/verbs/real/command.h"

#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t command_start(const char *line)
{
	char *copy = strdup(line);
	char *const arguments[] = { "timeout", "60", "sh", "-ec", copy, NULL };
	pid_t command = -1;
	const int result = posix_spawnp(&command, arguments[0], NULL, NULL, arguments, environ);

	free(copy);
	CHECK_EQ(result, 0);
	return command;
}

bool command_has_ended(pid_t command)
{
	int status = 0;

	if (waitpid(command, &status, WNOHANG) == 0)
		return false;
	CHECK_EQ(status, 0);
	return true;
}

void command_run(const char *line)
{
	const pid_t command = command_start(line);

	RUN_UNTIL(command_has_ended(command));
}

void require_disposable_network(void)
{
	CHECK(getenv("UDGRAM_TEST_NETDEV"));
}
