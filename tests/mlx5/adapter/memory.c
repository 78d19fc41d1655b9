#include "tests/mlx5/adapter/memory.h"

#include <inttypes.h>

#include "tests/mlx5/adapter/qp.h"
#include "tests/mlx5/fabric/misuse.h"

/* Part of a region, in the process's addresses. */
struct range {
	const struct mr *mr;
	uint64_t start, end;
};

static bool touches(const struct segment *segment, const struct range *range)
{
	const uint64_t start = segment->address - range->mr->iova + range->mr->start;

	return !segment->is_inline && segment->lkey == range->mr->lkey && start < range->end &&
	       start + segment->length > range->start;
}

static const char *objection(const struct mr *mr, const struct object *pd,
			     const struct segment *segment, bool writing)
{
	if (!mr || mr->lkey != segment->lkey)
		return "is not registered";
	if (mr->pd != pd)
		return "belongs to another protection domain";
	if (segment->address < mr->iova || segment->length > mr->length ||
	    segment->address - mr->iova > mr->length - segment->length)
		return "does not cover them";
	if (writing && !mr->writable)
		return "lacks IBV_ACCESS_LOCAL_WRITE";
	/* An adapter would use the pinned pages, which the program can no longer see. */
	if (touches(segment, &(struct range){ mr, mr->unmapped_start, mr->unmapped_end }))
		return "covers memory that was unmapped";
	return NULL;
}

uint8_t *memory_resolve(const struct qp *qp, const struct object *pd, const struct segment *segment,
			bool writing)
{
	const struct mr *mr;
	const char *problem;

	if (segment->is_inline)
		return (uint8_t *)(uintptr_t)segment->address;
	mr = object_find(OBJECT_MR, qp->object.context, segment->lkey >> 8);
	problem = objection(mr, pd, segment, writing);
	if (!problem)
		return (uint8_t *)(uintptr_t)(segment->address - mr->iova + mr->start);
	/* Deregistering is the only way to take memory back from a QP that cannot be destroyed. */
	if (!qp->wedged || (mr && mr->lkey == segment->lkey))
		misuse("QP %#x %s %u bytes at %#" PRIx64 ", but lkey %#x %s", qp->qpn,
		       writing ? "receives" : "sends", segment->length, segment->address,
		       segment->lkey, problem);
	return NULL;
}

static bool any_touches(const struct segments *data, const struct range *range)
{
	for (uint32_t i = 0; i < data->count; i++)
		if (touches(&data->at[i], range))
			return true;
	return false;
}

static bool sends_from(const struct qp *qp, const struct range *range)
{
	const uint16_t posted = (uint16_t)(record_read(qp->sq.record) - qp->sq.next);
	struct send_wqe wqe;

	if (qp->state != IBV_QPS_RTS || !qp->sq.size)
		return false;
	for (uint32_t done = 0; done < posted; done += wqe.blocks)
		if (!wqe_read_send(qp, (uint16_t)(qp->sq.next + done), &wqe) &&
		    any_touches(&wqe.data, range))
			return true;
	return false;
}

static bool receives_into(const struct qp *qp, const struct range *range)
{
	const struct rq *rq = qp->srq ? &qp->srq->rq : &qp->rq;
	uint16_t index = rq->next;
	struct segments data;

	for (uint32_t left = qp_is_receiving(qp) ? rq_posted(rq) : 0; left; left--) {
		index = wqe_read_receive(rq, index, &data);
		if (any_touches(&data, range))
			return true;
	}
	return false;
}

static void check_unused(const struct qp *qp, const struct range *range, const char *action)
{
	bool sending;

	if (qp->object.context != range->mr->object.context)
		return;
	sending = sends_from(qp, range);
	if (sending || receives_into(qp, range))
		misuse("memory with lkey %#x was %s while a %s on QP %#x points at it",
		       range->mr->lkey, action, sending ? "send" : "receive", qp->qpn);
}

void memory_deregistering(const struct mr *mr)
{
	const struct range whole = { mr, mr->start, mr->start + mr->length };

	objects_for_each(const struct qp, qp, OBJECT_QP)
		if (!qp->wedged)
			check_unused(qp, &whole, "deregistered");
}

void memory_unmapping(uint64_t start, uint64_t end)
{
	objects_for_each(struct mr, mr, OBJECT_MR) {
		if (start >= mr->start + mr->length || end <= mr->start)
			continue;
		objects_for_each(const struct qp, qp, OBJECT_QP)
			check_unused(qp, &(struct range){ mr, start, end }, "unmapped");
		/* Two holes in one region count as one that spans both. */
		if (!mr->unmapped_end || start < mr->unmapped_start)
			mr->unmapped_start = start;
		if (end > mr->unmapped_end)
			mr->unmapped_end = end;
	}
}
