/*
 * One question to the fabric, on a CM id of its own. Used on the CM's thread only.
 *
 *   a peer:   resolve the address -> resolve the route -> ask its listener for the QPN
 *   a group:  join, and stay joined for as long as the id lives
 */
#ifndef UDGRAM_DEVICE_VERBS_CM_QUERY_H
#define UDGRAM_DEVICE_VERBS_CM_QUERY_H

#include "transport/device/device.h"
#include "transport/device/verbs/cm_id.h"
#include "transport/device/verbs/cm_record.h"

/* Who is asking. It does not change once the thread runs. */
struct cm_local {
	struct rdma_event_channel *channel;
	union netaddr address; /* with the port that we listen on */
	struct cm_record record;
	bool needs_grh;
};

/* A CM event, copied so that it can be acknowledged before anything that blocks. */
struct cm_event {
	enum rdma_cm_event_type type;
	int status;
	struct rdma_cm_id *id;
	struct route route;
	struct cm_record record;
	bool has_record;
};

enum cm_step {
	CM_STEP_BIND,
	CM_STEP_ADDRESS,
	CM_STEP_ROUTE,
	CM_STEP_LISTENER,
	CM_STEP_JOIN
};

struct cm_query {
	enum cm_step step; /* the latest that was begun */
	union netaddr name;
	bool is_group;
	bool is_joined;
	struct rdma_cm_id *id; /* its context is this query */
	struct route route;
};

/* Both return -EINPROGRESS, or the outcome: zero with `route` filled, or an error. */
int cm_query_start(struct cm_query *query, const struct cm_local *local);
int cm_query_advance(struct cm_query *query, const struct cm_local *local,
		     const struct cm_event *event);

/* Static text that says why the query ended in `error`. */
const char *cm_query_explain(const struct cm_query *query, int error);

/* May block. Leaves the group, if any, and destroys the id. Harmless if there is none. */
void cm_query_end(struct cm_query *query);

/* The other side: answers a CONNECT_REQUEST with our QPN, or refuses it, and destroys its id. */
void cm_query_answer(const struct cm_local *local, const struct cm_event *event, uint32_t qpn);

#endif
