/*
 * A rail's queue pair: the device that it is on, and what each recovery step does to that device
 * and to the ring. recovery.c decides which step to take.
 *
 * A step returns DEVICE_NEEDS_COMMAND when it has handed a firmware command to a helper thread.
 * Call it again once qp_is_busy() is false.
 */
#ifndef UDGRAM_RAIL_QP_H
#define UDGRAM_RAIL_QP_H

#include "transport/rail/opener.h"
#include "transport/rail/tx_ring.h"

struct queue_pair {
	struct domain *domain; /* NULL between losing a device and reopening it */
	struct tx_ring *ring;
	struct reg_pool *registrations;
	struct tx_store *next_store; /* for the QP that a rebuild is making */
	uint32_t announced_qpn;
	bool direct_has_failed;
	struct opener opener;
};

static inline struct device *qp_device(const struct queue_pair *qp)
{
	return qp->domain ? qp->domain->device : NULL;
}

static inline bool qp_can_reset(const struct queue_pair *qp)
{
	return !qp->domain || !qp->domain->device->caps.cannot_reset;
}

/* Whether a firmware command is with a helper thread. */
static inline bool qp_is_busy(const struct queue_pair *qp)
{
	return qp->domain && qp->domain->command_is_out;
}

/* Each of these is the device's operation of the same name. */
int qp_upkeep(struct queue_pair *qp);
int qp_query(struct queue_pair *qp, struct device_state *state);
int qp_refresh(struct queue_pair *qp);
int qp_resume(struct queue_pair *qp);
int qp_drain(struct queue_pair *qp);
int qp_reset(struct queue_pair *qp);
/* -EBUSY while every spare bank is with a parked queue. */
int qp_rebuild(struct queue_pair *qp);

/* Shuts the device down, if there still is one, and parks it to be destroyed off the loop. */
void qp_drop_device(struct queue_pair *qp);

/* Drops the device and starts to open it again. */
void qp_begin_reopen(struct queue_pair *qp);

/* Returns -EINPROGRESS, or takes the opener's result. After an error, opener.error says why. */
int qp_finish_open(struct queue_pair *qp);

/* After any step: tells the listener if the QP has a new place on the fabric. */
void qp_announce(struct queue_pair *qp, bool ahs_are_stale);

/*
 * Call it before each step. A send error or a second fault may be the direct path's own doing, and
 * only new queues can leave that path.
 */
bool qp_must_leave_direct(struct queue_pair *qp, bool has_failed);

#endif
