#include "transport/device/verbs/queues.h"

#include <stdlib.h>

#include "transport/device/verbs/result.h"

/* Negotiation asks for no less than these. */
#define DEPTH_MIN 4u
#define INLINE_MIN 32u

int verbs_qp_move(struct ibv_qp *qp, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };

	return verbs_result(ibv_modify_qp(qp, &attr, IBV_QP_STATE));
}

int verbs_queues_stop(const struct verbs_queues *queues)
{
	struct ibv_qp *qp = queues->qp;

	if (qp->state == IBV_QPS_RESET)
		return 0;
	if (qp->state != IBV_QPS_ERR)
		verbs_qp_move(qp, IBV_QPS_ERR);
	return queues->cannot_reset ? -EOPNOTSUPP : verbs_qp_move(qp, IBV_QPS_RESET);
}

int verbs_qp_bring_up(struct ibv_qp *qp, const struct verbs_domain *domain,
		      const struct verbs_port *port)
{
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT,
				    .pkey_index = port->pkey_index,
				    .port_num = port->number,
				    .qkey = domain->qkey };
	struct ibv_qp_attr ready = { .qp_state = IBV_QPS_RTS };
	int result = verbs_result(ibv_modify_qp(
		qp, &init, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY));

	if (result == 0)
		result = verbs_qp_move(qp, IBV_QPS_RTR);
	if (result == 0)
		result = verbs_result(ibv_modify_qp(qp, &ready, IBV_QP_STATE | IBV_QP_SQ_PSN));
	return result;
}

int verbs_qp_query(struct ibv_qp *qp, enum qp_state *state)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;
	const int result = verbs_result(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));

	if (result < 0)
		return result;
	switch (attr.qp_state) {
	case IBV_QPS_RTS:
		*state = QP_STATE_READY;
		break;
	case IBV_QPS_SQD:
		*state = QP_STATE_PAUSED;
		break;
	case IBV_QPS_SQE:
		*state = QP_STATE_SEND_ERROR;
		break;
	case IBV_QPS_RESET:
	case IBV_QPS_INIT:
	case IBV_QPS_RTR:
		*state = QP_STATE_RESET;
		break;
	default:
		*state = QP_STATE_ERROR;
	}
	return 0;
}

static void srq_put(struct verbs_srq *srq)
{
	if (srq && atomic_fetch_sub(&srq->users, 1) == 1) {
		ibv_destroy_srq(srq->handle);
		free(srq->ring.slots);
		free(srq);
	}
}

/* Lowers *depth to the answer of the create call: ibv_query_srq() may claim something else. */
static int srq_create(struct ibv_pd *pd, uint32_t *depth, struct verbs_srq **created)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = *depth, .max_sge = 1 } };
	struct verbs_srq *srq = calloc(1, sizeof(*srq));

	if (!srq)
		return -ENOMEM;
	atomic_init(&srq->users, 1);
	srq->handle = ibv_create_srq(pd, &init);
	if (!srq->handle) {
		const int result = verbs_errno();

		free(srq);
		return result;
	}
	if (init.attr.max_sge < 1 || init.attr.max_wr < MIN(*depth, DEPTH_MIN)) {
		srq_put(srq);
		return -ENOSPC;
	}
	*depth = MIN(*depth, init.attr.max_wr);
	*created = srq;
	return 0;
}

/*
 * Only one thread at a time posts or polls: a command that resets or destroys the queues has them
 * to itself. Each of these is optional, and the number of thread domains is limited.
 */
static void shed_locks(struct verbs_queues *queues, const struct verbs_domain *domain,
		       const struct queue_limits *limits)
{
	struct ibv_context *context = domain->pd->context;
	struct ibv_cq_init_attr_ex cq = { .cqe = limits->tx_depth,
					  .channel = domain->channel,
					  .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
					  .flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED };
	struct ibv_parent_domain_init_attr parent = {
		.pd = domain->pd, .td = ibv_alloc_td(context, &(struct ibv_td_init_attr){ 0 })
	};

	queues->thread_domain = parent.td;
	if (parent.td)
		queues->parent_domain = ibv_alloc_parent_domain(context, &parent);
	queues->lockless_send_cq = ibv_create_cq_ex(context, &cq);
}

/* A flush completes unsignalled sends too, so each CQ has an entry for every work request. */
static int create_cqs(struct verbs_queues *queues, const struct verbs_domain *domain,
		      const struct queue_limits *limits)
{
	struct ibv_context *context = domain->pd->context;

	queues->send_cq = queues->lockless_send_cq ? ibv_cq_ex_to_cq(queues->lockless_send_cq)
						   : ibv_create_cq(context, (int)limits->tx_depth,
								   NULL, domain->channel, 0);
	if (!queues->send_cq)
		return verbs_errno();
	queues->receive_cq =
		ibv_create_cq(context, (int)limits->rx_depth, NULL, domain->channel, 0);
	return queues->receive_cq ? 0 : verbs_errno();
}

/* Lowers *limits to what was granted. More than was asked for is never counted on. */
static int create_qp(struct verbs_queues *queues, struct ibv_pd *pd,
		     const struct verbs_quirks *quirks, struct queue_limits *limits)
{
	const struct ibv_qp_init_attr_ex asked = {
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = pd,
		.qp_type = IBV_QPT_UD,
		.send_cq = queues->send_cq,
		.recv_cq = queues->receive_cq,
		.srq = queues->srq ? queues->srq->handle : NULL,
		.cap = { .max_send_wr = limits->tx_depth,
			 .max_send_sge = 1 + limits->max_parts,
			 .max_recv_wr = queues->srq ? 0 : limits->rx_depth,
			 .max_recv_sge = queues->srq ? 0 : 1,
			 .max_inline_data = limits->inline_size },
	};
	struct ibv_qp_init_attr_ex init = asked;

	init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	init.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
	queues->qp = quirks->has_sound_wr_calls ? ibv_create_qp_ex(pd->context, &init) : NULL;
	if (queues->qp) {
		/* Only here: on a plain QP of some providers, this call reads past its end. */
		queues->builder = ibv_qp_to_qp_ex(queues->qp);
	} else {
		init = asked;
		errno = EINVAL; /* bnxt_re sets none when it is asked for too much */
		queues->qp = ibv_create_qp_ex(pd->context, &init);
	}
	if (!queues->qp)
		return verbs_errno();
	limits->tx_depth = MIN(limits->tx_depth, init.cap.max_send_wr);
	limits->max_parts = MIN(limits->max_parts, init.cap.max_send_sge - 1);
	limits->inline_size = MIN(limits->inline_size, init.cap.max_inline_data);
	if (!queues->srq)
		limits->rx_depth = MIN(limits->rx_depth, init.cap.max_recv_wr);
	return 0;
}

/* An SRQ that is carried over from earlier queues stays on their path, and so must we. */
static int choose_path(struct verbs_queues *queues, const struct verbs_domain *domain,
		       bool srq_is_new)
{
	const bool must = !srq_is_new && queues->srq->ring.slots;
	const bool may = srq_is_new && queues->srq && domain->allows_direct;

	mlx5_rings_open(&queues->rings, queues->qp);
	queues->is_direct = (must || may) && queues->parent_domain &&
			    mlx5_rings_take(&queues->rings, &queues->srq->ring, queues->qp);
	return must && !queues->is_direct ? -ENOMEM : 0;
}

static int create_within(struct verbs_queues *queues, const struct verbs_domain *domain,
			 const struct verbs_port *port, struct queue_limits *limits,
			 struct verbs_srq *srq)
{
	int result;

	*queues = (struct verbs_queues){ .srq = srq, .cannot_reset = port->quirks.cannot_reset };
	if (srq)
		atomic_fetch_add(&srq->users, 1);
	else if (limits->shared_receive_queue)
		limits->shared_receive_queue =
			srq_create(domain->pd, &limits->rx_depth, &queues->srq) == 0;
	if (port->quirks.may_be_mlx5)
		shed_locks(queues, domain, limits);
	result = create_cqs(queues, domain, limits);
	if (result == 0)
		result = create_qp(queues,
				   queues->parent_domain ? queues->parent_domain : domain->pd,
				   &port->quirks, limits);
	if (result == 0 && port->quirks.may_be_mlx5)
		result = choose_path(queues, domain, !srq);
	if (result == 0)
		result = verbs_qp_bring_up(queues->qp, domain, port);
	if (result != 0)
		verbs_queues_destroy(queues);
	return result;
}

int verbs_queues_create(struct verbs_queues *queues, const struct verbs_domain *domain,
			const struct verbs_port *port, const struct queue_limits *limits,
			struct verbs_srq *srq)
{
	struct queue_limits granted = *limits;
	const int result = create_within(queues, domain, port, &granted, srq);

	if (result != 0)
		return result;
	if (granted.tx_depth < limits->tx_depth || granted.rx_depth < limits->rx_depth ||
	    granted.inline_size < limits->inline_size || granted.max_parts < limits->max_parts ||
	    granted.shared_receive_queue != limits->shared_receive_queue) {
		verbs_queues_destroy(queues);
		return -ENOSPC;
	}
	return 0;
}

/*
 * No attribute tells the largest inline size, and the advertised depth holds only for the smallest
 * work requests. So ask for less until the answer is yes: less inline first, then shorter queues.
 */
static bool ask_for_less(struct queue_limits *limits, uint32_t wanted_inline_size)
{
	if (limits->inline_size) {
		limits->inline_size =
			limits->inline_size > INLINE_MIN ? limits->inline_size / 2 : 0;
		return true;
	}
	if (limits->tx_depth / 2 < DEPTH_MIN && limits->rx_depth / 2 < DEPTH_MIN)
		return false;
	if (limits->tx_depth >= limits->rx_depth)
		limits->tx_depth /= 2;
	else
		limits->rx_depth /= 2;
	limits->inline_size = wanted_inline_size;
	return true;
}

int verbs_queues_negotiate(struct verbs_queues *queues, const struct verbs_domain *domain,
			   const struct verbs_port *port, struct queue_limits *limits)
{
	struct queue_limits asked = *limits;
	int result;

	do {
		struct queue_limits granted = asked;

		result = create_within(queues, domain, port, &granted, NULL);
		if (result == 0)
			*limits = granted;
	} while ((result == -EINVAL || result == -ENOMEM) &&
		 ask_for_less(&asked, limits->inline_size));
	return result;
}

/* A device that has gone touches no memory either. */
static bool has_let_go(int result)
{
	return result == 0 || result == -ENODEV;
}

int verbs_queues_destroy(struct verbs_queues *queues)
{
	if (queues->qp) {
		const int stopped = verbs_queues_stop(queues);
		const int destroyed = verbs_result(ibv_destroy_qp(queues->qp));

		if (!has_let_go(stopped) && !has_let_go(destroyed))
			return destroyed;
	}
	if (queues->receive_cq)
		ibv_destroy_cq(queues->receive_cq);
	if (queues->send_cq)
		ibv_destroy_cq(queues->send_cq);
	if (queues->parent_domain)
		ibv_dealloc_pd(queues->parent_domain);
	if (queues->thread_domain)
		ibv_dealloc_td(queues->thread_domain);
	mlx5_rings_close(&queues->rings);
	srq_put(queues->srq);
	*queues = (struct verbs_queues){ 0 };
	return 0;
}
