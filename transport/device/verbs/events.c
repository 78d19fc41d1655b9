#include "transport/device/verbs/events.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "transport/device/verbs/direct.h"
#include "transport/device/verbs/result.h"

static int watch(int epoll_fd, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return verbs_result(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event));
}

int verbs_events_open(struct verbs_state *verbs)
{
	struct device *device = &verbs->device;
	const int async_fd = verbs->port.context->async_fd;
	int result;

	verbs->domain.channel = ibv_create_comp_channel(verbs->port.context);
	if (!verbs->domain.channel)
		return verbs_errno();
	device->wake_fd = verbs->domain.channel->fd;
	device->event_fd = epoll_create1(EPOLL_CLOEXEC);
	if (device->event_fd < 0)
		return verbs_errno();
	verbs->events.notice_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (verbs->events.notice_fd < 0)
		return verbs_errno();
	result = verbs_never_block(device->wake_fd);
	if (result == 0)
		result = verbs_never_block(async_fd);
	if (result == 0)
		result = watch(device->event_fd, async_fd);
	if (result == 0)
		result = watch(device->event_fd, verbs->events.notice_fd);
	if (result == 0 && verbs->cm)
		result = watch(device->event_fd, cm_fd(verbs->cm));
	return result;
}

void verbs_events_close(struct verbs_state *verbs)
{
	if (verbs->events.notice_fd >= 0)
		close(verbs->events.notice_fd);
	if (verbs->device.event_fd >= 0)
		close(verbs->device.event_fd);
	/* The CQs of a removed device cannot be destroyed, and then nor can their channel. */
	if (verbs->domain.channel && ibv_destroy_comp_channel(verbs->domain.channel))
		close(verbs->device.wake_fd);
}

void verbs_raise(struct verbs_state *verbs, enum device_event_type type)
{
	struct verbs_events *events = &verbs->events;

	if (events->is_gone)
		return;
	if (type == DEVICE_EVENT_FATAL) {
		/* A removed device's descriptor reports an error for good. */
		epoll_ctl(verbs->device.event_fd, EPOLL_CTL_DEL, verbs->port.context->async_fd,
			  NULL);
		events->is_gone = true;
	}
	if (type == DEVICE_EVENT_CQ_ERROR)
		verbs->recovery.srq_is_suspect = true;
	if (!events->notices)
		eventfd_write(events->notice_fd, 1);
	events->notices |= 1u << type;
}

void verbs_withdraw(struct verbs_state *verbs, enum device_event_type type)
{
	struct verbs_events *events = &verbs->events;
	eventfd_t count;

	if (events->notices == 1u << type)
		eventfd_read(events->notice_fd, &count);
	events->notices &= ~(1u << type);
}

void verbs_ask_for_checks(struct verbs_state *verbs, uint32_t checks)
{
	verbs->events.checks |= checks;
	verbs_raise(verbs, DEVICE_EVENT_UPKEEP);
}

/* A read from one of the device's descriptors fails for good once the device has gone. */
static void check_read_error(struct verbs_state *verbs)
{
	if (errno != EAGAIN && errno != EINTR)
		verbs_raise(verbs, DEVICE_EVENT_FATAL);
}

static int arm_cq(const struct verbs_queues *queues, struct ibv_cq *cq, struct cq_ring *ring)
{
	if (!queues->is_direct)
		return verbs_result(ibv_req_notify_cq(cq, 0));
	direct_arm(ring);
	return 0;
}

int verbs_arm(struct device *device, uint32_t wake_flags)
{
	struct verbs_state *verbs = verbs_of(device);
	struct verbs_queues *queues = &verbs->queues;
	int result = 0;

	verbs->events.armed |= wake_flags;
	if (verbs_queues_are_away(verbs))
		return 0;
	if (wake_flags & WAKE_RECEIVE)
		result = arm_cq(queues, queues->receive_cq, &queues->rings.receive_cq);
	if (result == 0 && (wake_flags & WAKE_SEND))
		result = arm_cq(queues, queues->send_cq, &queues->rings.send_cq);
	return result;
}

uint32_t verbs_take_wakeups(struct device *device)
{
	struct verbs_state *verbs = verbs_of(device);
	uint32_t fired = 0;
	struct ibv_cq *cq;
	void *context;

	while (ibv_get_cq_event(verbs->domain.channel, &cq, &context) == 0) {
		if (cq == verbs->queues.receive_cq) {
			fired |= WAKE_RECEIVE;
			verbs->queues.rings.receive_cq.wakeups++;
		} else if (cq == verbs->queues.send_cq) {
			fired |= WAKE_SEND;
			verbs->queues.rings.send_cq.wakeups++;
		}
		/* It is acknowledged at once, as a parked CQ's destruction may be waiting. */
		ibv_ack_cq_events(cq, 1);
	}
	check_read_error(verbs);
	verbs->events.armed &= ~fired;
	return fired;
}

static void need_new_paths(struct verbs_state *verbs)
{
	verbs->recovery.unreported = MAX(verbs->recovery.unreported, REFRESH_NEW_PATHS);
}

/* Returns true if the transport must hear of it, as *type. */
static bool read_port_event(struct verbs_state *verbs, enum ibv_event_type event,
			    enum device_event_type *type)
{
	*type = DEVICE_EVENT_ADDRESS_CHANGE;
	switch (event) {
	case IBV_EVENT_PORT_ERR:
		*type = DEVICE_EVENT_PORT_DOWN;
		return true;
	case IBV_EVENT_PORT_ACTIVE:
		*type = DEVICE_EVENT_PORT_UP;
		need_new_paths(verbs);
		return true;
	case IBV_EVENT_GID_CHANGE:
	case IBV_EVENT_PKEY_CHANGE:
		/* Other addresses and partitions come and go on the same port. */
		verbs_ask_for_checks(verbs, VERBS_CHECK_TABLES);
		return false;
	default:
		need_new_paths(verbs);
		return true;
	}
}

/* Returns the same. Events of parked queues and of the device's other ports are ignored. */
static bool read_async_event(struct verbs_state *verbs, const struct ibv_async_event *event,
			     enum device_event_type *type)
{
	const struct verbs_queues *queues = &verbs->queues;

	switch (event->event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		*type = DEVICE_EVENT_QP_ERROR;
		return event->element.qp == queues->qp;
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		if (event->element.qp != queues->qp)
			return false;
		/* With an SRQ, nothing else tells an idle receiver that its QP is in ERR. */
		if (verbs->recovery.phase == VERBS_RUNNING)
			verbs_ask_for_checks(verbs, VERBS_CHECK_QP);
		verbs->recovery.last_wqe_reached = true;
		return false;
	case IBV_EVENT_CQ_ERR:
		if (event->element.cq == queues->send_cq || event->element.cq == queues->receive_cq)
			verbs_raise(verbs, DEVICE_EVENT_CQ_ERROR);
		return false;
	case IBV_EVENT_SRQ_ERR:
		/* A broken SRQ needs new queues, as a broken CQ does. */
		if (queues->srq && event->element.srq == queues->srq->handle)
			verbs_raise(verbs, DEVICE_EVENT_CQ_ERROR);
		return false;
	case IBV_EVENT_DEVICE_FATAL:
		verbs_raise(verbs, DEVICE_EVENT_FATAL);
		return false;
	case IBV_EVENT_PORT_ERR:
	case IBV_EVENT_PORT_ACTIVE:
	case IBV_EVENT_GID_CHANGE:
	case IBV_EVENT_PKEY_CHANGE:
	case IBV_EVENT_LID_CHANGE:
	case IBV_EVENT_SM_CHANGE:
	case IBV_EVENT_CLIENT_REREGISTER:
		return event->element.port_num == verbs->port.number &&
		       read_port_event(verbs, event->event_type, type);
	default:
		return false;
	}
}

static bool next_async_event(struct verbs_state *verbs, struct device_event *event)
{
	struct ibv_async_event async;
	bool matters = false;

	while (!matters && !verbs->events.is_gone) {
		if (ibv_get_async_event(verbs->port.context, &async)) {
			check_read_error(verbs);
			break;
		}
		log_debug(verbs->log, LOG_DEVICE, "%s reports: %s", verbs->device.identity.name,
			  ibv_event_type_str(async.event_type));
		matters = read_async_event(verbs, &async, &event->type);
		ibv_ack_async_event(&async);
	}
	return matters;
}

void verbs_cancel(struct device *device, uint64_t token)
{
	struct verbs_state *verbs = verbs_of(device);

	if (verbs_groups_remove(&verbs->groups, token))
		verbs_raise(verbs, DEVICE_EVENT_UPKEEP);
	if (verbs->cm)
		cm_cancel(verbs->cm, token);
}

/* Returns false if the answer must wait until upkeep() has attached the QP to the group. */
static bool finish_resolution(struct verbs_state *verbs, bool is_group, struct device_event *event)
{
	struct fabric_address *address = &event->route.address;

	if (event->error == 0 && verbs->port.is_roce) {
		/* The address must equal the source of a packet that comes from there. */
		address->lid = 0;
		address->flags = verbs->device.identity.address.flags;
	}
	if (!is_group)
		return true;
	if (event->error == 0) {
		event->error = verbs_groups_add(&verbs->groups, event);
		if (event->error == -EADDRINUSE)
			event->why =
				"the fabric cannot tell it from a group that is joined already";
	}
	if (event->error != 0) {
		verbs_cancel(&verbs->device, event->token);
		return true;
	}
	verbs_raise(verbs, DEVICE_EVENT_UPKEEP);
	return false;
}

static bool next_cm_event(struct verbs_state *verbs, struct device_event *event)
{
	struct cm_answer answer;

	while (verbs->cm && cm_next_answer(verbs->cm, &answer)) {
		if (answer.event.type != DEVICE_EVENT_RESOLVED) {
			need_new_paths(verbs);
			verbs_raise(verbs, answer.event.type);
		} else if (finish_resolution(verbs, answer.is_group, &answer.event)) {
			*event = answer.event;
			return true;
		}
	}
	return false;
}

/* The RESOLVED notice stands for every group whose answer is due, so it stays until none is. */
static bool next_group_answer(struct verbs_state *verbs, struct device_event *event)
{
	struct verbs_group *group = verbs_groups_next_answer(&verbs->groups);

	if (group) {
		*event = group->answer;
		group->stage = GROUP_JOINED;
		if (event->error != 0)
			verbs_cancel(&verbs->device, event->token);
	}
	if (!verbs_groups_next_answer(&verbs->groups))
		verbs_withdraw(verbs, DEVICE_EVENT_RESOLVED);
	return group != NULL;
}

/* The most serious event goes first. */
static bool next_notice(struct verbs_state *verbs, struct device_event *event)
{
	if (!verbs->events.notices)
		return false;
	event->type = DEVICE_EVENT_FATAL;
	while (!(verbs->events.notices & 1u << event->type))
		event->type--;
	if (event->type == DEVICE_EVENT_RESOLVED)
		return next_group_answer(verbs, event);
	verbs_withdraw(verbs, event->type);
	return true;
}

bool verbs_next_event(struct device *device, struct device_event *event)
{
	struct verbs_state *verbs = verbs_of(device);

	*event = (struct device_event){ 0 };
	return next_async_event(verbs, event) || next_cm_event(verbs, event) ||
	       next_notice(verbs, event);
}
