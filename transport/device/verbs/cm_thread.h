/* What the loop's thread (cm.c) and the CM's thread (cm_thread.c) share. */
#ifndef UDGRAM_DEVICE_VERBS_CM_THREAD_H
#define UDGRAM_DEVICE_VERBS_CM_THREAD_H

#include <pthread.h>
#include <stdatomic.h>

#include "transport/device/verbs/cm_query.h"

/* The loop makes a request and ends it. Only the CM's thread frees one, so it may use any. */
struct cm_request {
	struct list live; /* the loop's */
	uint64_t token;
	/* Under cm.lock. */
	struct list queued; /* on `waiting`, `answered` or `ended`, or on none while it runs */
	bool is_ended;
	int error;
	const char *why;
	struct route route;
	/* The thread's, but for `name` and `is_group`, which do not change. */
	struct cm_query query;
	bool is_running;
};

struct cm {
	struct cm_local local;
	atomic_uint qpn;
	int work_fd;   /* wakes the thread */
	int answer_fd; /* wakes the loop */
	pthread_t thread;
	bool has_thread;

	struct list live;	     /* the loop's: requests that have not ended */
	struct rdma_cm_id *listener; /* the thread's, while there is one */
	uint32_t running;	     /* the thread's: requests that await a first outcome */

	/* Never held across a call into librdmacm. */
	pthread_mutex_t lock;
	struct list waiting;
	struct list answered;
	struct list ended;
	uint32_t request_count; /* made and not yet freed */
	bool must_listen_again;
	bool address_changed;
	bool device_removed;
	bool stopping;
	bool port_is_free; /* the thread has seen `stopping` and destroyed the listener */
	pthread_cond_t port_freed;
};

int cm_listen(struct rdma_cm_id *listener);
void *cm_thread_main(void *argument);

#endif
