#include "tools/udperf/support/interrupt.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/eventfd.h>
#include <unistd.h>

static atomic_bool seen;
static int wake_fd = -1;

static void on_signal(int number)
{
	const int saved = errno;

	(void)number;
	seen = true;
	eventfd_write(wake_fd, 1);
	errno = saved;
}

static void handle_with(void (*handler)(int))
{
	const struct sigaction action = { .sa_handler = handler, .sa_flags = SA_RESTART };

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

void interrupt_catch(void)
{
	wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	handle_with(on_signal);
}

void interrupt_ignore(void)
{
	handle_with(SIG_IGN);
	close(wake_fd);
	wake_fd = -1;
	seen = false;
}

bool interrupted(void)
{
	return seen;
}

int interrupt_fd(void)
{
	return wake_fd;
}
