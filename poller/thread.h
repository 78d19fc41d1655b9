/* Starting a thread that the application does not notice. */
#ifndef UDGRAM_POLLER_THREAD_H
#define UDGRAM_POLLER_THREAD_H

#include <pthread.h>

/*
 * The thread never takes a signal, since those are the application's. As far as the system permits,
 * it runs under the normal policy on the CPUs that the process started with, and never waits behind
 * a real-time caller. Returns zero or a negative errno.
 */
int thread_start(pthread_t *thread, void *(*run)(void *argument), void *argument);

#endif
