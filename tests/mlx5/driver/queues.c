/* Creates, changes and queries completion channels, CQs, SRQs and QPs. */
#include <errno.h>
#include <rdma/mlx5-abi.h>
#include <sys/param.h>

#include "tests/mlx5/adapter/cq.h"
#include "tests/mlx5/adapter/doorbell.h"
#include "tests/mlx5/adapter/events.h"
#include "tests/mlx5/adapter/qp.h"
#include "tests/mlx5/adapter/wqe.h"
#include "tests/mlx5/driver/handlers.h"
#include "tests/mlx5/fabric/link.h"

static uint32_t power_of_two_from(uint32_t count)
{
	return count < 2 ? 1 : 1U << (32 - __builtin_clz(count - 1));
}

static void *pointer(uint64_t address)
{
	return (void *)(uintptr_t)address;
}

int handle_create_channel(struct context *context, const void *request, void *response)
{
	const int fd = events_open(context);

	(void)request;
	((struct ib_uverbs_create_comp_channel_resp *)response)->fd = (uint32_t)fd;
	return fd < 0 ? errno : 0;
}

int handle_create_cq(struct context *context, const void *request, void *response)
{
	const struct ib_uverbs_create_cq *in = request;
	const struct mlx5_ib_create_cq *provider = (const void *)(in + 1);
	struct ib_uverbs_create_cq_resp *out = response;
	struct cq *cq;

	if (in->cqe > MAX_CQES || in->comp_vector != 0)
		return EINVAL;
	if (in->comp_channel >= 0 && !events_own(in->comp_channel))
		return EBADF;
	cq = object_create(OBJECT_CQ, context, sizeof(*cq));
	if (!cq)
		return ENOMEM;
	cq->object.user_handle = in->user_handle;
	cq->ring = pointer(provider->buf_addr);
	cq->record = pointer(provider->db_addr);
	cq->size = power_of_two_from(in->cqe + 1);
	cq->stride = provider->cqe_size;
	cq->channel_fd = in->comp_channel;
	cq_start(cq);
	out->cq_handle = cq->object.handle;
	out->cqe = cq->size - 1;
	((struct mlx5_ib_create_cq_resp *)(out + 1))->cqn = cq->object.handle;
	return 0;
}

int handle_create_srq(struct context *context, const void *request, void *response)
{
	const struct ib_uverbs_create_srq *in = request;
	const struct mlx5_ib_create_srq *provider = (const void *)(in + 1);
	struct ib_uverbs_create_srq_resp *out = response;
	struct object *pd = object_find(OBJECT_PD, context, in->pd_handle);
	const uint32_t stride = power_of_two_from((1 + MAX(in->max_sge, 1)) * SEGMENT_BYTES);
	struct srq *srq;

	if (!pd || in->max_wr >= MAX_WRS || stride > MAX_RECEIVE_WQE_BYTES)
		return EINVAL;
	srq = object_create(OBJECT_SRQ, context, sizeof(*srq));
	if (!srq)
		return ENOMEM;
	object_use(&srq->object, pd);
	srq->object.user_handle = in->user_handle;
	srq->rq = (struct rq){ .ring = pointer(provider->buf_addr),
			       .record = pointer(provider->db_addr),
			       .pd = pd,
			       .size = power_of_two_from(in->max_wr + 1),
			       .stride = stride,
			       .linked = true };
	out->srq_handle = srq->object.handle;
	out->max_wr = srq->rq.size - 1;
	out->max_sge = in->max_sge;
	((struct mlx5_ib_create_srq_resp *)(out + 1))->srqn = srq->object.handle;
	return 0;
}

int handle_modify_srq(struct context *context, const void *request, void *response)
{
	const struct ib_uverbs_modify_srq *in = request;
	struct srq *srq = object_find(OBJECT_SRQ, context, in->srq_handle);

	(void)response;
	if (!srq || in->attr_mask != IBV_SRQ_LIMIT || in->srq_limit >= srq->rq.size)
		return EINVAL;
	srq->limit = in->srq_limit;
	return 0;
}

int handle_query_srq(struct context *context, const void *request, void *response)
{
	const struct ib_uverbs_query_srq *in = request;
	const struct srq *srq = object_find(OBJECT_SRQ, context, in->srq_handle);
	struct ib_uverbs_query_srq_resp *out = response;

	if (!srq)
		return EINVAL;
	out->max_wr = srq->rq.size - 1;
	out->max_sge = srq->rq.stride / SEGMENT_BYTES - 1;
	out->srq_limit = srq->limit;
	return 0;
}

/* The provider takes no lock on the highest registers, and has no BlueFlame on the lowest. */
static uint32_t least_used_bfreg(const struct context *context)
{
	uint32_t best = STATIC_BFREGS - 1;

	for (uint32_t bfreg = best; bfreg > 0; bfreg--)
		if (context->bfreg_users[bfreg] < context->bfreg_users[best])
			best = bfreg;
	return best;
}

/* The provider's numbering counts four registers to a page, of which it uses the first two. */
static uint32_t provider_index_of(uint32_t bfreg)
{
	return bfreg / BFREGS_PER_PAGE * 4 + bfreg % BFREGS_PER_PAGE;
}

static void place_rings(struct qp *qp, const struct mlx5_ib_create_qp *provider)
{
	const _Atomic uint32_t *records = pointer(provider->db_addr);

	qp->rq = (struct rq){ .ring = pointer(provider->buf_addr),
			      .record = &records[MLX5_RCV_DBR],
			      .pd = qp->pd,
			      .size = provider->rq_wqe_count,
			      .stride = 1U << provider->rq_wqe_shift };
	qp->sq = (struct sq){ .ring = qp->rq.ring + (size_t)qp->rq.size * qp->rq.stride,
			      .record = &records[MLX5_SND_DBR],
			      .size = provider->sq_wqe_count };
}

int handle_create_qp(struct context *context, const void *request, void *response)
{
	const struct ib_uverbs_create_qp *in = request;
	const struct mlx5_ib_create_qp *provider = (const void *)(in + 1);
	struct ib_uverbs_create_qp_resp *out = response;
	struct object *pd = object_find(OBJECT_PD, context, in->pd_handle);
	struct cq *send_cq = object_find(OBJECT_CQ, context, in->send_cq_handle);
	struct cq *receive_cq = object_find(OBJECT_CQ, context, in->recv_cq_handle);
	struct srq *srq = in->is_srq ? object_find(OBJECT_SRQ, context, in->srq_handle) : NULL;
	const uint32_t bfreg = provider->flags & MLX5_QP_FLAG_BFREG_INDEX
				       ? STATIC_BFREGS + provider->bfreg_index
				       : least_used_bfreg(context);
	struct qp *qp;
	uint32_t qpn;

	if (in->qp_type != IBV_QPT_UD || provider->flags & MLX5_QP_FLAG_SIGNATURE)
		return EOPNOTSUPP;
	if (!pd || !send_cq || !receive_cq || (in->is_srq && !srq) || bfreg >= BFREGS)
		return EINVAL;
	do
		qpn = link_next_qpn();
	while (qp_by_number(qpn));
	qp = object_create(OBJECT_QP, context, sizeof(*qp));
	if (!qp)
		return ENOMEM;
	object_use(&qp->object, pd);
	object_use(&qp->object, &send_cq->object);
	object_use(&qp->object, &receive_cq->object);
	if (srq)
		object_use(&qp->object, &srq->object);
	qp->object.user_handle = in->user_handle;
	qp->pd = pd;
	qp->send_cq = send_cq;
	qp->receive_cq = receive_cq;
	qp->srq = srq;
	qp->qpn = qpn;
	qp->user_index = provider->uidx;
	qp->port = 1;
	place_rings(qp, provider);
	doorbell_attach(qp, bfreg);

	out->qp_handle = qp->object.handle;
	out->qpn = qpn;
	out->max_send_wr = qp->cap.max_send_wr = in->max_send_wr;
	out->max_recv_wr = qp->cap.max_recv_wr = in->max_recv_wr;
	out->max_send_sge = qp->cap.max_send_sge = in->max_send_sge;
	out->max_recv_sge = qp->cap.max_recv_sge = in->max_recv_sge;
	out->max_inline_data = qp->cap.max_inline_data = in->max_inline_data;
	((struct mlx5_ib_create_qp_resp *)(out + 1))->bfreg_index = provider_index_of(bfreg);
	return 0;
}

int handle_modify_qp(struct context *context, const void *request, void *response)
{
	const struct ib_uverbs_modify_qp *in = request;
	struct qp *qp = object_find(OBJECT_QP, context, in->qp_handle);

	(void)response;
	return qp ? qp_modify(qp, in) : EINVAL;
}

int handle_query_qp(struct context *context, const void *request, void *response)
{
	const struct ib_uverbs_query_qp *in = request;
	struct qp *qp = object_find(OBJECT_QP, context, in->qp_handle);

	if (!qp)
		return EINVAL;
	qp->driver_state = qp->state;
	*(struct ib_uverbs_query_qp_resp *)response = (struct ib_uverbs_query_qp_resp){
		.max_send_wr = qp->cap.max_send_wr,
		.max_recv_wr = qp->cap.max_recv_wr,
		.max_send_sge = qp->cap.max_send_sge,
		.max_recv_sge = qp->cap.max_recv_sge,
		.max_inline_data = qp->cap.max_inline_data,
		.qkey = qp->qkey,
		.sq_psn = qp->sq_psn,
		.pkey_index = qp->pkey_index,
		.qp_state = (uint8_t)qp->state,
		.cur_qp_state = (uint8_t)qp->state,
		.path_mtu = IBV_MTU_4096,
		.port_num = qp->port,
	};
	return 0;
}
