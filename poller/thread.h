/* Starting a thread that the application does not notice. */
#ifndef UDGRAM_POLLER_THREAD_H
#define UDGRAM_POLLER_THREAD_H

#include <pthread.h>

/* It never takes a signal, since those are the application's. Returns zero or a negative errno. */
int thread_start(pthread_t *thread, void *(*run)(void *argument), void *argument);

#endif
