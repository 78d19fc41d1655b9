/* The loop's side of the CM. */
#include "transport/device/verbs/cm.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "poller/thread.h"
#include "transport/device/verbs/cm_thread.h"
#include "transport/device/verbs/result.h"

/* Cancelled requests count until they are freed, so a stuck thread cannot let them pile up. */
#define REQUESTS_MAX 65536u

/* How long cm_stop() waits for the thread to free the port. */
#define STOP_WAIT_NS (10 * NS_PER_MS)

static int reserve_port(struct cm *cm, union netaddr *address, const char **why)
{
	int result = cm_channel_open(&cm->local.channel);

	if (result < 0) {
		*why = result == -EACCES || result == -EPERM
			       ? "this user may not open /dev/infiniband/rdma_cm"
			       : "/dev/infiniband/rdma_cm is missing";
		return result;
	}
	result = cm_id_bind(cm->local.channel, address, &cm->listener);
	if (result < 0) {
		*why = result == -EACCES ? "rdma_cm keeps ports below 1024 for root"
					 : "rdma_cm cannot bind the port's IP address";
		return result;
	}
	netaddr_set_port(address, be16toh(rdma_get_src_port(cm->listener)));
	cm->local.address = *address;
	return 0;
}

int cm_open(struct cm **cm, union netaddr *address, const struct cm_record *record, bool needs_grh,
	    const char **why)
{
	struct cm *made = calloc(1, sizeof(*made));
	int result;

	if (!made)
		return -ENOMEM;
	made->local.record = *record;
	made->local.needs_grh = needs_grh;
	pthread_mutex_init(&made->lock, NULL);
	pthread_cond_init(&made->port_freed, NULL);
	list_init(&made->live);
	list_init(&made->waiting);
	list_init(&made->answered);
	list_init(&made->ended);
	made->work_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	made->answer_fd = made->work_fd < 0 ? -1 : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	result = made->answer_fd < 0 ? verbs_errno() : reserve_port(made, address, why);
	if (result == 0)
		*cm = made;
	else
		cm_destroy(made);
	return result;
}

int cm_start(struct cm *cm, uint32_t qpn)
{
	int result = cm_listen(cm->listener);

	if (result < 0)
		return result;
	cm_set_qpn(cm, qpn);
	result = thread_start(&cm->thread, cm_thread_main, cm);
	cm->has_thread = result == 0;
	return result;
}

void cm_set_qpn(struct cm *cm, uint32_t qpn)
{
	atomic_store(&cm->qpn, qpn);
}

static void unlock_and_wake_thread(struct cm *cm)
{
	pthread_mutex_unlock(&cm->lock);
	eventfd_write(cm->work_fd, 1);
}

void cm_listen_again(struct cm *cm)
{
	pthread_mutex_lock(&cm->lock);
	cm->must_listen_again = true;
	unlock_and_wake_thread(cm);
}

int cm_ask(struct cm *cm, const union netaddr *name, bool is_group, uint64_t token)
{
	struct cm_request *request = calloc(1, sizeof(*request));

	if (!request)
		return -ENOMEM;
	request->token = token;
	request->query.name = *name;
	request->query.is_group = is_group;
	pthread_mutex_lock(&cm->lock);
	if (cm->request_count == REQUESTS_MAX) {
		pthread_mutex_unlock(&cm->lock);
		free(request);
		return -ENOBUFS;
	}
	cm->request_count++;
	list_append(&cm->live, &request->live);
	list_append(&cm->waiting, &request->queued);
	unlock_and_wake_thread(cm);
	return 0;
}

/* The caller holds the lock. Once that is dropped, the request may be gone. */
static void end_request(struct cm *cm, struct cm_request *request)
{
	request->is_ended = true;
	list_remove(&request->live);
	list_remove(&request->queued);
	list_append(&cm->ended, &request->queued);
}

void cm_cancel(struct cm *cm, uint64_t token)
{
	list_for_each(node, &cm->live) {
		struct cm_request *request = container_of(node, struct cm_request, live);

		if (request->token == token) {
			pthread_mutex_lock(&cm->lock);
			end_request(cm, request);
			unlock_and_wake_thread(cm);
			return;
		}
	}
}

int cm_fd(const struct cm *cm)
{
	return cm->answer_fd;
}

/* The caller holds the lock. */
static bool take_answer(struct cm *cm, struct cm_answer *answer)
{
	struct cm_request *request;

	*answer = (struct cm_answer){ 0 };
	if (cm->device_removed || cm->address_changed) {
		answer->event.type =
			cm->device_removed ? DEVICE_EVENT_FATAL : DEVICE_EVENT_ADDRESS_CHANGE;
		cm->device_removed = false;
		cm->address_changed = false;
		return true;
	}
	if (list_is_empty(&cm->answered))
		return false;
	request = container_of(list_pop(&cm->answered), struct cm_request, queued);
	answer->is_group = request->query.is_group;
	answer->event = (struct device_event){ .type = DEVICE_EVENT_RESOLVED,
					       .error = request->error,
					       .token = request->token,
					       .route = request->route,
					       .why = request->why };
	if (!answer->is_group || request->error) {
		end_request(cm, request);
		eventfd_write(cm->work_fd, 1);
	}
	return true;
}

bool cm_next_answer(struct cm *cm, struct cm_answer *answer)
{
	eventfd_t count;
	bool found;

	pthread_mutex_lock(&cm->lock);
	found = take_answer(cm, answer);
	if (!found) /* the thread writes it under the lock, so no answer slips between */
		eventfd_read(cm->answer_fd, &count);
	pthread_mutex_unlock(&cm->lock);
	return found;
}

void cm_stop(struct cm *cm)
{
	const uint64_t until_ns = clock_now((struct clock){ 0 }) + STOP_WAIT_NS;
	const struct timespec until = { .tv_sec = (time_t)(until_ns / NS_PER_S),
					.tv_nsec = (long)(until_ns % NS_PER_S) };

	pthread_mutex_lock(&cm->lock);
	cm->stopping = true;
	while (!list_is_empty(&cm->live))
		end_request(cm, container_of(cm->live.next, struct cm_request, live));
	eventfd_write(cm->work_fd, 1);
	while (cm->has_thread && !cm->port_is_free &&
	       pthread_cond_clockwait(&cm->port_freed, &cm->lock, CLOCK_MONOTONIC, &until) == 0)
		continue;
	pthread_mutex_unlock(&cm->lock);
}

void cm_destroy(struct cm *cm)
{
	if (!cm)
		return;
	cm_stop(cm);
	if (cm->has_thread)
		pthread_join(cm->thread, NULL);
	cm_id_destroy(&cm->listener);
	if (cm->local.channel)
		rdma_destroy_event_channel(cm->local.channel);
	if (cm->answer_fd >= 0)
		close(cm->answer_fd);
	if (cm->work_fd >= 0)
		close(cm->work_fd);
	pthread_cond_destroy(&cm->port_freed);
	pthread_mutex_destroy(&cm->lock);
	free(cm);
}
