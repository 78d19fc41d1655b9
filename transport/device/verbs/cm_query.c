#include "transport/device/verbs/cm_query.h"

#include <string.h>

#include "transport/device/verbs/port.h"
#include "transport/device/verbs/result.h"

/* For each step. The transport has its own deadline, and cancels sooner. */
#define STEP_TIMEOUT_MS 2000

/* The kernel's own ENOTSUPP, which leaks out when RoCEv2 is asked for an IPv6 group. */
#define KERNEL_ENOTSUPP 524

/* A failed query is never a reason to reopen the device, so none may end in -ENODEV. */
static int failure(int code)
{
	if (code == -KERNEL_ENOTSUPP || code == -ENOSYS)
		return -EOPNOTSUPP;
	return code >= 0 || code == -ENODEV || code == -EINPROGRESS ? -EHOSTUNREACH : code;
}

static int step_taken(int result)
{
	return result == 0 ? -EINPROGRESS : failure(verbs_result(result));
}

int cm_query_start(struct cm_query *query, const struct cm_local *local)
{
	union netaddr source = local->address;
	int result;

	query->step = CM_STEP_BIND;
	netaddr_set_port(&source, 0);
	result = cm_id_bind(local->channel, &source, &query->id);
	if (result < 0)
		return failure(result);
	query->id->context = query;
	query->step = query->is_group ? CM_STEP_JOIN : CM_STEP_ADDRESS;
	if (query->is_group)
		return step_taken(rdma_join_multicast(query->id, &query->name.any, NULL));
	return step_taken(rdma_resolve_addr(query->id, NULL, &query->name.any, STEP_TIMEOUT_MS));
}

void cm_query_end(struct cm_query *query)
{
	/* Destroying the id would leave the group too, but leak librdmacm's record of it. */
	if (query->id && query->is_group)
		rdma_leave_multicast(query->id, &query->name.any);
	query->is_joined = false;
	cm_id_destroy(&query->id);
}

static int ask_listener(struct cm_query *query, const struct cm_local *local)
{
	uint8_t record[CM_RECORD_SIZE];
	struct rdma_conn_param param = { .private_data = record,
					 .private_data_len = sizeof(record) };

	cm_record_write(&local->record, record);
	return step_taken(rdma_connect(query->id, &param));
}

static int take_answer(struct cm_query *query, const struct cm_local *local,
		       const struct cm_event *event)
{
	const struct rdma_route *found = &query->id->route;
	struct route *route = &query->route;

	if (!cm_record_agrees(&local->record, &event->record))
		return -EPROTO;
	*route = event->route;
	if (event->record.qkey)
		route->qkey = event->record.qkey;
	route->mtu = found->num_paths ? verbs_mtu_bytes(found->path_rec->mtu) : 0;
	if (event->record.mtu && (!route->mtu || event->record.mtu < route->mtu))
		route->mtu = event->record.mtu;
	if (local->needs_grh && !(route->address.flags & FABRIC_HAS_GID)) {
		memcpy(route->address.gid, found->addr.addr.ibaddr.dgid.raw,
		       sizeof(route->address.gid));
		route->address.flags |= FABRIC_HAS_GID;
	}
	return 0;
}

/* A positive status is the other side's refusal; a negative one is our own side's errno. */
static int explain_refusal(const struct cm_event *event)
{
	if (event->status <= 0)
		return failure(event->status);
	return event->has_record ? -EPROTO : -ECONNREFUSED;
}

/* A subnet manager that restarts forgets its groups. */
static int rejoin_if_lost(struct cm_query *query, const struct cm_local *local, int status)
{
	if (!query->is_joined)
		return failure(status);
	cm_query_end(query);
	return cm_query_start(query, local);
}

int cm_query_advance(struct cm_query *query, const struct cm_local *local,
		     const struct cm_event *event)
{
	switch (event->type) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		query->step = CM_STEP_ROUTE;
		return step_taken(rdma_resolve_route(query->id, STEP_TIMEOUT_MS));
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		query->step = CM_STEP_LISTENER;
		return ask_listener(query, local);
	case RDMA_CM_EVENT_ESTABLISHED:
		return take_answer(query, local, event);
	case RDMA_CM_EVENT_UNREACHABLE:
	case RDMA_CM_EVENT_REJECTED:
		return explain_refusal(event);
	case RDMA_CM_EVENT_MULTICAST_JOIN:
		query->is_joined = true;
		query->route = event->route;
		query->route.qkey = 0; /* members hear only the Q_Key of their own QPs */
		return 0;
	case RDMA_CM_EVENT_MULTICAST_ERROR:
		return rejoin_if_lost(query, local, event->status);
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
	case RDMA_CM_EVENT_CONNECT_ERROR:
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		return failure(event->status);
	default:
		return -EINPROGRESS;
	}
}

static const char *explain_listener(int error)
{
	if (error == -EPROTO)
		return "what listens there is another program, version or framing";
	if (error == -ECONNREFUSED)
		return "nothing listens on that RDMA port";
	return "the host's RDMA connection manager did not answer";
}

const char *cm_query_explain(const struct cm_query *query, int error)
{
	if (verbs_is_shortage(error))
		return "this process is short of memory or descriptors (`ulimit -n`)";
	switch (query->step) {
	case CM_STEP_BIND:
		return "rdma_cm cannot bind the port's IP address";
	case CM_STEP_ADDRESS:
		return "the address has no route or no neighbour on the RDMA port's interface";
	case CM_STEP_ROUTE:
		return "the subnet manager gave no path to it, or the fabric has none";
	case CM_STEP_LISTENER:
		return explain_listener(error);
	default:
		return error == -EOPNOTSUPP ? "the port does not support multicast for this group"
					    : "the subnet manager or the kernel refused the join";
	}
}

void cm_query_answer(const struct cm_local *local, const struct cm_event *event, uint32_t qpn)
{
	uint8_t record[CM_RECORD_SIZE];
	struct rdma_conn_param param = { .private_data = record,
					 .private_data_len = sizeof(record),
					 .qp_num = qpn };
	/* A foreign program would take the CM's Q_Key for ours. */
	const bool learns_qkey = event->has_record || local->record.qkey == RDMA_UDP_QKEY;

	cm_record_write(&local->record, record);
	/* If either call fails, or the answer is lost, the other side asks again. */
	if (learns_qkey && cm_record_agrees(&local->record, &event->record))
		rdma_accept(event->id, &param);
	else
		rdma_reject(event->id, record, sizeof(record));
	rdma_destroy_id(event->id);
}
