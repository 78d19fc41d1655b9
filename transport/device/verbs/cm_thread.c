/* The CM's thread: it owns the id of every query, and is the only reader of the channel. */
#include "transport/device/verbs/cm_thread.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "transport/device/verbs/path.h"
#include "transport/device/verbs/result.h"

/* Each holds an id and a port in the kernel. Further requests wait their turn. */
#define RUNNING_MAX 1024u

/* The kernel refuses requests beyond this many unread ones; their senders ask again. */
#define LISTEN_BACKLOG 1024

#define LISTEN_RETRY_MS 100

int cm_listen(struct rdma_cm_id *listener)
{
	return verbs_result(rdma_listen(listener, LISTEN_BACKLOG));
}

static bool take_flag(struct cm *cm, bool *flag)
{
	bool was_set;

	pthread_mutex_lock(&cm->lock);
	was_set = *flag;
	*flag = false;
	pthread_mutex_unlock(&cm->lock);
	return was_set;
}

static void tell_loop(struct cm *cm, bool *flag)
{
	pthread_mutex_lock(&cm->lock);
	*flag = true;
	eventfd_write(cm->answer_fd, 1);
	pthread_mutex_unlock(&cm->lock);
}

static bool is_stopping(struct cm *cm)
{
	bool stopping;

	pthread_mutex_lock(&cm->lock);
	stopping = cm->stopping;
	pthread_mutex_unlock(&cm->lock);
	return stopping;
}

static struct cm_request *take_request(struct cm *cm, struct list *queue)
{
	struct list *node;

	pthread_mutex_lock(&cm->lock);
	node = list_pop(queue);
	pthread_mutex_unlock(&cm->lock);
	return node ? container_of(node, struct cm_request, queued) : NULL;
}

static void stop_running(struct cm *cm, struct cm_request *request)
{
	if (request->is_running)
		cm->running--;
	request->is_running = false;
}

static void record_progress(struct cm *cm, struct cm_request *request, int result)
{
	if (result == -EINPROGRESS)
		return;
	stop_running(cm, request);
	pthread_mutex_lock(&cm->lock);
	if (!request->is_ended) {
		request->error = result;
		request->why = result < 0 ? cm_query_explain(&request->query, result) : NULL;
		request->route = request->query.route;
		if (!list_is_linked(&request->queued))
			list_append(&cm->answered, &request->queued);
		eventfd_write(cm->answer_fd, 1);
	}
	pthread_mutex_unlock(&cm->lock);
	if (result < 0 || !request->query.is_group)
		cm_query_end(&request->query);
}

static bool free_one_request(struct cm *cm)
{
	struct cm_request *request = take_request(cm, &cm->ended);

	if (!request)
		return false;
	stop_running(cm, request);
	cm_query_end(&request->query);
	free(request);
	pthread_mutex_lock(&cm->lock);
	cm->request_count--;
	pthread_mutex_unlock(&cm->lock);
	return true;
}

static bool start_one_request(struct cm *cm)
{
	struct cm_request *request =
		cm->running < RUNNING_MAX ? take_request(cm, &cm->waiting) : NULL;

	if (!request)
		return false;
	request->is_running = true;
	cm->running++;
	record_progress(cm, request, cm_query_start(&request->query, &cm->local));
	return true;
}

/* Returns the query that the event is for, or NULL if it is the listener's. */
static struct cm_query *copy_event(const struct rdma_cm_event *from, struct cm_event *event)
{
	const struct rdma_ud_param *ud = &from->param.ud;
	/* In a multicast event, private_data is the joiner's own pointer. */
	const bool is_multicast = from->event == RDMA_CM_EVENT_MULTICAST_JOIN ||
				  from->event == RDMA_CM_EVENT_MULTICAST_ERROR;

	event->type = from->event;
	event->status = from->status;
	event->id = from->id;
	event->route = verbs_route_from(&ud->ah_attr);
	event->route.address.qpn = ud->qp_num;
	event->route.qkey = ud->qkey;
	event->has_record = cm_record_parse(is_multicast ? NULL : ud->private_data,
					    ud->private_data_len, &event->record);
	return from->id->context;
}

static bool handle_one_event(struct cm *cm)
{
	struct rdma_cm_event *received;
	struct cm_query *query;
	struct cm_event event;

	if (rdma_get_cm_event(cm->local.channel, &received))
		return false;
	query = copy_event(received, &event);
	rdma_ack_cm_event(received);
	if (query)
		record_progress(cm, container_of(query, struct cm_request, query),
				cm_query_advance(query, &cm->local, &event));
	else if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST)
		cm_query_answer(&cm->local, &event, atomic_load(&cm->qpn));
	else if (event.type == RDMA_CM_EVENT_ADDR_CHANGE)
		tell_loop(cm, &cm->address_changed);
	else if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL)
		tell_loop(cm, &cm->device_removed);
	return true;
}

/* This can take long: it refuses the unread requests, and waits for the refusals to leave. */
static void free_port(struct cm *cm)
{
	cm_id_destroy(&cm->listener);
	pthread_mutex_lock(&cm->lock);
	cm->port_is_free = true;
	pthread_cond_signal(&cm->port_freed);
	pthread_mutex_unlock(&cm->lock);
}

/* Returns false if it must be tried again. */
static bool remake_listener(struct cm *cm)
{
	struct rdma_cm_id *listener;

	cm_id_destroy(&cm->listener);
	if (cm_id_bind(cm->local.channel, &cm->local.address, &listener) < 0)
		return false;
	if (cm_listen(listener) < 0) {
		cm_id_destroy(&listener);
		return false;
	}
	cm->listener = listener;
	return true;
}

/* Takes each kind of work in turn, so that a flood of one cannot starve the others. */
static void work_until_idle(struct cm *cm)
{
	bool worked;

	do {
		if (is_stopping(cm))
			free_port(cm);
		worked = free_one_request(cm);
		worked |= start_one_request(cm);
		worked |= handle_one_event(cm);
	} while (worked);
}

void *cm_thread_main(void *argument)
{
	struct cm *cm = argument;
	struct pollfd watched[] = { { .fd = cm->work_fd, .events = POLLIN },
				    { .fd = cm->local.channel->fd, .events = POLLIN } };
	bool is_listening = true;
	bool stopping = false;
	eventfd_t count;

	pthread_setname_np(pthread_self(), "udgram-cm");
	while (!stopping) {
		poll(watched, ARRAY_SIZE(watched), is_listening ? -1 : LISTEN_RETRY_MS);
		eventfd_read(cm->work_fd, &count);
		/* Read first: every request has ended by the time that it is set. */
		stopping = is_stopping(cm);
		if (!stopping && (take_flag(cm, &cm->must_listen_again) || !is_listening))
			is_listening = remake_listener(cm);
		work_until_idle(cm);
	}
	return NULL;
}
