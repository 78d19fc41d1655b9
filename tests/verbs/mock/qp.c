/* libibverbs: queue pairs and shared receive queues. */
#include <errno.h>
#include <string.h>

#include "tests/verbs/mock/internal.h"

#define GROUPS_MAX 8u

struct receive {
	uint64_t id;
	struct ibv_sge part;
};

struct receive_queue {
	struct receive entries[MOCK_QUEUE_MAX];
	uint32_t head;
	uint32_t tail;
	uint32_t capacity;
	uint32_t occupied; /* until the completion is polled */
};

struct mock_srq {
	struct ibv_srq srq;
	struct receive_queue queue;
	int users;
};

struct send {
	uint64_t id;
	bool is_signalled;
};

struct mock_qp {
	struct ibv_qp qp;
	struct ibv_qp_cap cap;
	struct ibv_qp_attr attr;
	struct receive_queue own;
	struct receive_queue *receives;
	struct send sends[MOCK_QUEUE_MAX];
	uint32_t waiting;  /* sends not yet done */
	uint32_t silent;   /* done, with no completion to cover them yet */
	uint32_t occupied; /* all of those, and the ones whose completion is not yet polled */
	union ibv_gid groups[GROUPS_MAX];
	uint32_t group_count;
};

static struct mock_qp *qp_of(struct ibv_qp *qp)
{
	return container_of(qp, struct mock_qp, qp);
}

static struct mock_srq *srq_of(struct ibv_srq *srq)
{
	return container_of(srq, struct mock_srq, srq);
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
	struct ibv_srq_attr *attr = &srq_init_attr->attr;
	struct mock_srq *made;

	mock_control_verb(__func__);
	if (mock_fails())
		return NULL;
	made = mock_new(sizeof(*made));
	made->srq.context = pd->context;
	attr->max_wr = mock.srq_grant ? mock.srq_grant : attr->max_wr;
	attr->max_sge = mock.srq_sge_grant;
	made->queue.capacity = attr->max_wr;
	mock.srqs_made++;
	mock_adopt(pd->context, 1);
	return &made->srq;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
	mock_control_verb(__func__);
	mock_require(srq_of(srq)->users == 0, "an SRQ was destroyed before its QP");
	mock_forget_async_events(srq->context, srq);
	mock_adopt(srq->context, -1);
	mock_delete(srq);
	return 0;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	mock_control_verb(__func__);
	static uint32_t next_qpn = 0x100;
	const struct ibv_qp_init_attr *init = qp_init_attr;
	struct mock_qp *made;

	if (mock_fails())
		return NULL;
	if (mock_device_of(pd->context)->has_no_ud) {
		errno = EOPNOTSUPP;
		return NULL;
	}
	if (init->cap.max_inline_data > mock.max_inline ||
	    init->cap.max_send_sge > (uint32_t)mock_device_of(pd->context)->attr.max_sge ||
	    MAX(init->cap.max_send_wr, init->cap.max_recv_wr) > mock.real_max_wr) {
		if (!mock.refuses_without_errno)
			errno = EINVAL;
		return NULL;
	}
	made = mock_new(sizeof(*made));
	made->qp.context = pd->context;
	made->qp.send_cq = init->send_cq;
	made->qp.recv_cq = init->recv_cq;
	made->qp.srq = init->srq;
	made->qp.qp_num = next_qpn++;
	made->cap = init->cap;
	made->own.capacity = init->cap.max_recv_wr;
	made->receives = init->srq ? &srq_of(init->srq)->queue : &made->own;
	if (init->srq)
		srq_of(init->srq)->users++;
	mock_cq_use(init->send_cq, 1);
	mock_cq_use(init->recv_cq, 1);
	mock_adopt(pd->context, 1);
	mock.qp = &made->qp;
	return &made->qp;
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init)
{
	(void)context;
	(void)init;
	mock.wr_call_requests++;
	errno = EOPNOTSUPP;
	return NULL;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	mock_control_verb(__func__);
	if (mock.refuses_destruction)
		return mock_error(ETIMEDOUT);
	mock_require(qp_of(qp)->group_count == 0, "a QP was destroyed while attached to a group");
	mock_require(qp_of(qp)->waiting == 0 || mock.refused_states || mock.is_removed,
		     "a QP was destroyed undrained");
	mock_cq_purge(qp->send_cq);
	mock_cq_purge(qp->recv_cq);
	mock_cq_use(qp->send_cq, -1);
	mock_cq_use(qp->recv_cq, -1);
	if (qp->srq)
		srq_of(qp->srq)->users--;
	mock_forget_async_events(qp->context, qp);
	mock_adopt(qp->context, -1);
	mock_delete(qp);
	return 0;
}

static void finish_sends(struct mock_qp *qp, enum ibv_wc_status first, enum ibv_wc_status rest)
{
	for (uint32_t i = 0; i < qp->waiting; i++) {
		const struct ibv_wc entry = { .wr_id = qp->sends[i].id,
					      .status = i ? rest : first,
					      .qp_num = qp->qp.qp_num };

		qp->silent++;
		if (entry.status == IBV_WC_SUCCESS && !qp->sends[i].is_signalled)
			continue;
		mock_cq_push(qp->qp.send_cq, &entry, &qp->occupied, qp->silent);
		qp->silent = 0;
	}
	qp->waiting = 0;
}

static void finish_receive(struct mock_qp *qp, struct ibv_wc entry)
{
	struct receive_queue *queue = qp->receives;

	entry.wr_id = queue->entries[queue->tail++ % MOCK_QUEUE_MAX].id;
	entry.qp_num = qp->qp.qp_num;
	mock_cq_push(qp->qp.recv_cq, &entry, &queue->occupied, 1);
}

static void flush(struct mock_qp *qp)
{
	finish_sends(qp, IBV_WC_WR_FLUSH_ERR, IBV_WC_WR_FLUSH_ERR);
	while (qp->own.tail != qp->own.head)
		finish_receive(qp, (struct ibv_wc){ .status = IBV_WC_WR_FLUSH_ERR });
}

void mock_break_qp(struct ibv_qp *qp)
{
	const struct ibv_async_event last = { .element.qp = qp,
					      .event_type = IBV_EVENT_QP_LAST_WQE_REACHED };

	if (qp->srq && !mock.omits_last_wqe_event && qp_of(qp)->attr.qp_state != IBV_QPS_ERR)
		mock_async_event(qp->context, last);
	qp_of(qp)->attr.qp_state = IBV_QPS_ERR;
	flush(qp_of(qp));
}

static void reset(struct mock_qp *qp)
{
	if (!mock.keeps_completions_at_reset) {
		mock_cq_purge(qp->qp.send_cq);
		mock_cq_purge(qp->qp.recv_cq);
	}
	qp->waiting = qp->silent = qp->occupied = 0;
	qp->own.tail = qp->own.head;
	qp->own.occupied = 0;
}

/* The attributes that a move of a UD QP takes, or zero if there is no such move. */
static int mask_for(enum ibv_qp_state from, enum ibv_qp_state to)
{
	if (from == IBV_QPS_RESET && to == IBV_QPS_INIT)
		return IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
	if (from == IBV_QPS_RTR && to == IBV_QPS_RTS)
		return IBV_QP_STATE | IBV_QP_SQ_PSN;
	if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET) ||
	    (from == IBV_QPS_INIT && to == IBV_QPS_RTR) ||
	    (to == IBV_QPS_RTS && (from == IBV_QPS_SQE || from == IBV_QPS_RTS)))
		return IBV_QP_STATE;
	return 0;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	struct mock_qp *made = qp_of(qp);

	mock_control_verb(__func__);
	if (mock.is_removed)
		return mock_error(EIO);
	if (mock_fails())
		return mock_error(errno);
	if (mock.refused_states & 1u << attr->qp_state)
		return mock_error(ETIMEDOUT);
	if (attr_mask != mask_for(made->attr.qp_state, attr->qp_state))
		return mock_error(EINVAL);
	if (attr->qp_state == IBV_QPS_INIT)
		made->attr = *attr;
	else if (attr->qp_state == IBV_QPS_ERR)
		mock_break_qp(qp);
	else if (attr->qp_state == IBV_QPS_RESET)
		reset(made);
	made->attr.qp_state = attr->qp_state;
	qp->state = attr->qp_state;
	return 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
		 struct ibv_qp_init_attr *init_attr)
{
	mock_control_verb(__func__);
	(void)attr_mask;
	(void)init_attr;
	if (mock_fails())
		return mock_error(errno);
	*attr = qp_of(qp)->attr;
	return 0;
}

struct ibv_qp_attr mock_qp_attr(struct ibv_qp *qp)
{
	return qp_of(qp)->attr;
}

static void record_send(const struct mock_qp *qp, const struct ibv_send_wr *wr)
{
	struct mock_sent *sent = &mock.sent[mock.sent_count++ % MOCK_LOG_MAX];

	*sent = (struct mock_sent){ .wr = *wr, .ah = mock_ah_attr(wr->wr.ud.ah) };
	mock_require((uint32_t)wr->num_sge <= qp->cap.max_send_sge, "a send has too many parts");
	for (int i = 0; i < wr->num_sge; i++) {
		const struct ibv_sge *part = &wr->sg_list[i];

		mock_require(part->length != 0, "a part of length zero stands for 2 GiB");
		mock_require(part->lkey != 0, "a part has no key");
		sent->length += part->length;
	}
	mock_require(!(wr->send_flags & IBV_SEND_INLINE) || sent->length <= qp->cap.max_inline_data,
		     "an inline send is too long");
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	struct mock_qp *made = qp_of(qp);
	int error = 0;

	for (; wr; wr = wr->next) {
		if (made->occupied >= made->cap.max_send_wr) {
			error = ENOMEM;
		} else if (mock.post_error && mock.accept_sends-- == 0) {
			error = mock.post_error;
			mock.post_error = 0;
		}
		if (error) {
			*bad_wr = wr;
			break;
		}
		record_send(made, wr);
		made->sends[made->waiting++] =
			(struct send){ wr->wr_id, wr->send_flags & IBV_SEND_SIGNALED };
		made->occupied++;
	}
	if (made->attr.qp_state == IBV_QPS_ERR || made->attr.qp_state == IBV_QPS_SQE)
		finish_sends(made, IBV_WC_WR_FLUSH_ERR, IBV_WC_WR_FLUSH_ERR);
	return error ? mock_error(error) : 0;
}

void mock_complete_sends(struct ibv_qp *qp)
{
	finish_sends(qp_of(qp), IBV_WC_SUCCESS, IBV_WC_SUCCESS);
}

void mock_fail_send(struct ibv_qp *qp)
{
	qp_of(qp)->attr.qp_state = IBV_QPS_SQE;
	finish_sends(qp_of(qp), IBV_WC_LOC_PROT_ERR, IBV_WC_WR_FLUSH_ERR);
}

static int post_to(struct receive_queue *queue, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	mock.receive_calls++;
	for (; wr; wr = wr->next) {
		*bad_wr = wr;
		mock_require(queue->occupied < queue->capacity, "a receive queue was overfilled");
		if (queue->occupied == queue->capacity)
			return mock_error(ENOMEM);
		if (mock.receive_post_error)
			return mock_error(mock.receive_post_error);
		if (mock_fails())
			return mock_error(errno);
		for (uint32_t i = queue->tail; i != queue->head; i++)
			mock_require(queue->entries[i % MOCK_QUEUE_MAX].part.addr !=
					     wr->sg_list->addr,
				     "a buffer was posted twice");
		queue->entries[queue->head++ % MOCK_QUEUE_MAX] =
			(struct receive){ wr->wr_id, *wr->sg_list };
		queue->occupied++;
	}
	return 0;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	const int result = post_to(&qp_of(qp)->own, wr, bad_wr);

	mock_require(qp_of(qp)->attr.qp_state != IBV_QPS_RESET, "a receive was posted in RESET");
	if (qp_of(qp)->attr.qp_state == IBV_QPS_ERR)
		flush(qp_of(qp));
	return result;
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	return post_to(&srq_of(srq)->queue, wr, bad_wr);
}

void mock_set_provider(struct verbs_context *extended)
{
	struct ibv_context_ops *ops = &extended->context.ops;

	extended->create_qp_ex = create_qp_ex;
	ops->post_send = post_send;
	ops->post_recv = post_recv;
	ops->post_srq_recv = post_srq_recv;
	ops->poll_cq = mock_cq_poll;
	ops->req_notify_cq = mock_cq_arm;
}

uint32_t mock_posted_receives(struct ibv_qp *qp)
{
	return qp_of(qp)->receives->head - qp_of(qp)->receives->tail;
}

bool mock_deliver(struct ibv_qp *qp, const struct mock_packet *packet)
{
	struct mock_qp *made = qp_of(qp);
	const struct ibv_sge *part =
		&made->receives->entries[made->receives->tail % MOCK_QUEUE_MAX].part;
	uint8_t *buffer = (uint8_t *)(uintptr_t)part->addr;

	if (made->attr.qp_state < IBV_QPS_RTR || made->attr.qp_state == IBV_QPS_ERR ||
	    !mock_posted_receives(qp))
		return false;
	mock_require(sizeof(packet->grh) + packet->length <= part->length, "a buffer is too short");
	memcpy(buffer, packet->grh, sizeof(packet->grh));
	memset(buffer + sizeof(packet->grh), 'x',
	       MIN(packet->length, part->length - sizeof(packet->grh)));
	finish_receive(made,
		       (struct ibv_wc){ .status = packet->status,
					.opcode = IBV_WC_RECV,
					.byte_len = (uint32_t)sizeof(packet->grh) + packet->length,
					.imm_data = htobe32(packet->immediate),
					.src_qp = packet->source_qpn,
					.wc_flags = packet->flags,
					.slid = packet->source_lid,
					.sl = packet->service_level });
	return true;
}

static uint32_t find_group(const struct mock_qp *qp, const union ibv_gid *gid)
{
	uint32_t i = 0;

	while (i < qp->group_count && memcmp(qp->groups[i].raw, gid->raw, sizeof(gid->raw)) != 0)
		i++;
	return i;
}

int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	struct mock_qp *made = qp_of(qp);

	mock_control_verb(__func__);
	mock_require(mock_device_of(qp->context) != &mock.devices[MOCK_IB] || lid == MOCK_GROUP_LID,
		     "a group was attached with the wrong LID");
	if (mock.attach_error)
		return mock_error(mock.attach_error);
	if (mock_fails())
		return mock_error(errno);
	if (made->group_count == GROUPS_MAX)
		return mock_error(ENOMEM);
	if (find_group(made, gid) == made->group_count)
		made->groups[made->group_count++] = *gid;
	return 0;
}

int ibv_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	struct mock_qp *made = qp_of(qp);
	const uint32_t index = find_group(made, gid);

	mock_control_verb(__func__);
	(void)lid;
	if (index == made->group_count)
		return mock_error(EINVAL);
	made->groups[index] = made->groups[--made->group_count];
	return 0;
}

uint32_t mock_attached_groups(struct ibv_qp *qp)
{
	return qp_of(qp)->group_count;
}
