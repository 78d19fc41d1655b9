#include "poller/thread.h"

#include <errno.h>
#include <signal.h>

/* Less than a huge page: the kernel may back a larger stack with one, however little is used. */
#define STACK_BYTES ((size_t)1536 * 1024)

int thread_start(pthread_t *thread, void *(*run)(void *argument), void *argument)
{
	pthread_attr_t attributes;
	sigset_t all;
	sigset_t saved;
	int result = pthread_attr_init(&attributes);

	if (result != 0)
		return -result;
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	result = pthread_create(thread, &attributes, run, argument);
	if (result == EINVAL) /* the application's thread-local storage did not fit */
		result = pthread_create(thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	pthread_attr_destroy(&attributes);
	return -result;
}
