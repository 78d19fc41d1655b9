/* Destroys objects. libibverbs waits until the events counted in a response are acknowledged. */
#include <errno.h>

#include "tests/mlx5/adapter/doorbell.h"
#include "tests/mlx5/adapter/memory.h"
#include "tests/mlx5/adapter/teardown.h"
#include "tests/mlx5/driver/handlers.h"
#include "tests/mlx5/fabric/misuse.h"

static bool has_wedged_qp(const struct context *context)
{
	objects_for_each(const struct qp, qp, OBJECT_QP)
		if (qp->object.context == context && qp->wedged)
			return true;
	return false;
}

static int destroy(struct object *object, const char *name)
{
	if (!object)
		return EINVAL;
	if (object->users) {
		if (!has_wedged_qp(object->context))
			misuse("%s was destroyed while still in use", name);
		return EBUSY;
	}
	teardown_object(object);
	return 0;
}

int handle_dealloc_pd(struct context *context, const void *request, void *response)
{
	const struct ib_uverbs_dealloc_pd *in = request;

	(void)response;
	return destroy(object_find(OBJECT_PD, context, in->pd_handle), "a protection domain");
}

int handle_dereg_mr(struct context *context, const void *request, void *response)
{
	const struct ib_uverbs_dereg_mr *in = request;
	struct mr *mr = object_find(OBJECT_MR, context, in->mr_handle);

	(void)response;
	if (!mr)
		return EINVAL;
	memory_deregistering(mr);
	return destroy(&mr->object, "a memory region");
}

int handle_destroy_ah(struct context *context, const void *request, void *response)
{
	const struct ib_uverbs_destroy_ah *in = request;

	(void)response;
	return destroy(object_find(OBJECT_AH, context, in->ah_handle), "an address handle");
}

int handle_destroy_cq(struct context *context, const void *request, void *response)
{
	const struct ib_uverbs_destroy_cq *in = request;
	struct ib_uverbs_destroy_cq_resp *out = response;
	struct cq *cq = object_find(OBJECT_CQ, context, in->cq_handle);

	if (!cq)
		return EINVAL;
	out->comp_events_reported = cq->notifications_reported;
	out->async_events_reported = cq->object.events_reported;
	return destroy(&cq->object, "a CQ");
}

int handle_destroy_srq(struct context *context, const void *request, void *response)
{
	const struct ib_uverbs_destroy_srq *in = request;
	struct object *srq = object_find(OBJECT_SRQ, context, in->srq_handle);

	if (!srq)
		return EINVAL;
	((struct ib_uverbs_destroy_srq_resp *)response)->events_reported = srq->events_reported;
	return destroy(srq, "an SRQ");
}

int handle_destroy_qp(struct context *context, const void *request, void *response)
{
	const struct ib_uverbs_destroy_qp *in = request;
	struct ib_uverbs_destroy_qp_resp *out = response;
	struct qp *qp = object_find(OBJECT_QP, context, in->qp_handle);

	if (!qp)
		return EINVAL;
	if (qp->wedged)
		return ETIMEDOUT;
	doorbell_reset(qp);
	out->events_reported = qp->object.events_reported;
	return destroy(&qp->object, "a QP");
}
