/* The multicast groups that the QP is attached to. Joining them on the fabric is the CM's job. */
#ifndef UDGRAM_DEVICE_VERBS_GROUPS_H
#define UDGRAM_DEVICE_VERBS_GROUPS_H

#include <infiniband/verbs.h>

#include "transport/device/device.h"

struct verbs_group {
	uint64_t token;
	union ibv_gid gid;
	uint16_t lid;
};

struct verbs_groups {
	struct verbs_group *members;
	uint32_t count;
};

/*
 * Takes the place of any group with that token. Returns -EADDRINUSE if another has the same GID:
 * the fabric knows nothing of ports, and could not tell their packets apart.
 */
int verbs_groups_add(struct verbs_groups *groups, struct ibv_qp *qp, uint64_t token,
		     const struct fabric_address *address);
void verbs_groups_remove(struct verbs_groups *groups, struct ibv_qp *qp, uint64_t token);
void verbs_groups_clear(struct verbs_groups *groups, struct ibv_qp *qp);

/* Attaches all or none. */
int verbs_groups_attach(const struct verbs_groups *groups, struct ibv_qp *qp);

/* A QP cannot be destroyed while it is attached to anything. */
void verbs_groups_detach(const struct verbs_groups *groups, struct ibv_qp *qp);

/* Zero if no group has this GID. */
uint64_t verbs_groups_token(const struct verbs_groups *groups, const uint8_t gid[16]);

#endif
