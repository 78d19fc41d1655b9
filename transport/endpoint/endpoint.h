/* An endpoint: the layers, put together. Each part owns its own struct. */
#ifndef UDGRAM_ENDPOINT_ENDPOINT_H
#define UDGRAM_ENDPOINT_ENDPOINT_H

#include <errno.h>

#include "transport/endpoint/flush.h"
#include "transport/endpoint/holds.h"
#include "transport/endpoint/host.h"
#include "transport/endpoint/incident.h"
#include "transport/endpoint/recovery.h"
#include "transport/endpoint/watch.h"
#include "transport/message/messages.h"
#include "transport/settings/settings.h"
#include "transport/support/error.h"

struct udg_endpoint {
	/* A page that reads as true here and as false in a forked child. */
	const volatile bool *is_ours;
	bool in_turn;
	bool stop_requested;
	bool sends_directly;	/* a plain datagram needs nothing of the message layer */
	uint32_t receive_pause; /* turns that may yet skip a receive poll, the last being empty */
	uint64_t reaped_at_message; /* rx_messages when a callback last had the ring emptied */
	const char *last_error;
	struct poller *poller; /* NULL if the host takes the turns */

	struct context context;
	struct peers peers;
	struct tx_ring ring;
	struct watch watch;
	struct recovery recovery;
	struct flush flush;
	struct messages messages;
	struct holds holds;
	struct reg_pool *registrations;

	struct settings settings;
	struct endpoint_host host;
	struct fault_plan *faults; /* NULL if there is no fault device */
	struct udg_info info;
	struct udg_raw_address raw_address;
	struct udg_error error;
	struct incident incident;
};

/* For `return endpoint_fail(endpoint, -EINVAL, ...)`. */
#define endpoint_fail(endpoint, code, ...) error_set(endpoint_error(endpoint), code, __VA_ARGS__)

/* Where a call that is failing writes why. */
static inline struct udg_error *endpoint_error(struct udg_endpoint *endpoint)
{
	endpoint->last_error = endpoint->error.message;
	return &endpoint->error;
}

/* Passes on the result of something that was given &endpoint->error to explain itself in. */
static inline int endpoint_result(struct udg_endpoint *endpoint, int result)
{
	if (result < 0)
		endpoint_error(endpoint);
	return result;
}

/* For calls that only read. */
static inline int endpoint_check_owner(struct udg_endpoint *endpoint)
{
	if (unlikely(!endpoint))
		return -EINVAL;
	if (unlikely(!*endpoint->is_ours)) {
		endpoint->last_error =
			"this endpoint is the parent process's; open another after fork()";
		return -EBADF;
	}
	return 0;
}

/* For calls that start something. */
static inline int endpoint_check_open(struct udg_endpoint *endpoint)
{
	const int result = endpoint_check_owner(endpoint);

	if (likely(result == 0) && unlikely(endpoint->context.closing)) {
		endpoint->last_error = "the endpoint is closing";
		return -ESHUTDOWN;
	}
	return result;
}

/* The application has given the endpoint something to do. A turn in progress finds it anyway. */
static inline void endpoint_kick(struct udg_endpoint *endpoint)
{
	if (endpoint->in_turn)
		return;
	if (endpoint->poller)
		poller_kick(endpoint->poller);
	else
		endpoint->host.kick(endpoint->host.context);
}

/* close.c: all of udg_close(), once no turn is running. It takes a half-opened endpoint too. */
void endpoint_destroy(struct udg_endpoint *endpoint);

/* turn.c: calls on_sent for every message that has finished. */
void endpoint_deliver_outcomes(struct udg_endpoint *endpoint);

#endif
