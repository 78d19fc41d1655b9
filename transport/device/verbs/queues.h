/*
 * A UD queue pair with its two completion queues, and the shared receive queue that feeds it.
 * Every function here is BLOCKING.
 */
#ifndef UDGRAM_DEVICE_VERBS_QUEUES_H
#define UDGRAM_DEVICE_VERBS_QUEUES_H

#include <stdatomic.h>

#include "transport/device/verbs/mlx5_rings.h"
#include "transport/device/verbs/port.h"

/* Shared by the current queues and any parked ones; the last to be destroyed takes it along. */
struct verbs_srq {
	struct ibv_srq *handle;
	atomic_uint users;
	struct receive_ring ring;
};

struct verbs_queues {
	struct ibv_qp *qp;
	struct ibv_qp_ex *builder; /* the same QP, if its provider has the ibv_wr_*() calls */
	struct ibv_cq *send_cq;
	struct ibv_cq_ex *lockless_send_cq; /* the same CQ, if it could be made single-threaded */
	struct ibv_cq *receive_cq;
	struct verbs_srq *srq; /* NULL if receives go to the QP's own queue */
	bool cannot_reset;
	bool is_direct; /* the provider must not post to, poll or arm any of them */
	struct mlx5_rings rings;
	/* With these the QP has a doorbell register of its own, and posting takes no lock. */
	struct ibv_td *thread_domain;
	struct ibv_pd *parent_domain;
};

/* What every generation of queues is made in. */
struct verbs_domain {
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	uint32_t qkey;
	bool allows_direct;
};

/*
 * Makes queues in RTS of exactly `limits`, or fails. They use `srq` if it is given, and otherwise
 * a new one if `limits` has one.
 */
int verbs_queues_create(struct verbs_queues *queues, const struct verbs_domain *domain,
			const struct verbs_port *port, const struct queue_limits *limits,
			struct verbs_srq *srq);

/* Makes the best queues within *limits that the device will grant, and lowers it to match. */
int verbs_queues_negotiate(struct verbs_queues *queues, const struct verbs_domain *domain,
			   const struct verbs_port *port, struct queue_limits *limits);

/*
 * Destroys the queues, which may never have been made. It fails, and frees nothing, only if the QP
 * has refused both RESET and destruction, and so may still use the memory that was posted to it.
 */
int verbs_queues_destroy(struct verbs_queues *queues);

/* Moves the QP through ERR to RESET, where it touches no memory. Some stay in ERR, and fail. */
int verbs_queues_stop(const struct verbs_queues *queues);

/* For the moves that take no other attribute: to ERR, to RESET, and from SQE to RTS. */
int verbs_qp_move(struct ibv_qp *qp, enum ibv_qp_state state);

/* Moves the QP from RESET to RTS. */
int verbs_qp_bring_up(struct ibv_qp *qp, const struct verbs_domain *domain,
		      const struct verbs_port *port);

/* Asks the device: qp->state is only what we last set. */
int verbs_qp_query(struct ibv_qp *qp, enum qp_state *state);

#endif
