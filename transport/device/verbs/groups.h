/*
 * The multicast groups that the transport wants, and those that the QP is attached to. upkeep()
 * brings the second into line with the first. Joining them on the fabric is the CM's job.
 */
#ifndef UDGRAM_DEVICE_VERBS_GROUPS_H
#define UDGRAM_DEVICE_VERBS_GROUPS_H

#include <infiniband/verbs.h>

#include "transport/device/device.h"

enum verbs_group_stage {
	GROUP_ATTACHING,
	GROUP_ANSWER_DUE, /* the attachment has succeeded or failed, and the transport must hear */
	GROUP_JOINED
};

struct verbs_group {
	struct device_event answer; /* the RESOLVED event, with the token and the address */
	enum verbs_group_stage stage;
};

/* These belong to the loop's thread. */
struct verbs_groups {
	struct verbs_group *members;
	uint32_t count;
};

/* Only commands change these, and the loop reads them only while no command runs. */
struct verbs_attachments {
	struct fabric_address *addresses;
	uint32_t count;
};

enum verbs_group_action {
	GROUP_STAY,
	GROUP_ATTACH,
	GROUP_DETACH
};

struct verbs_group_change {
	enum verbs_group_action action;
	struct fabric_address address;
};

/*
 * Takes the place of any group with the same token. Returns -EADDRINUSE if another has the same
 * GID: the fabric knows nothing of ports, and could not tell their packets apart.
 */
int verbs_groups_add(struct verbs_groups *groups, const struct device_event *answer);
/* Returns false if no group has this token. */
bool verbs_groups_remove(struct verbs_groups *groups, uint64_t token);
void verbs_groups_clear(struct verbs_groups *groups);

/* Returns zero if no group has this GID. */
uint64_t verbs_groups_token(const struct verbs_groups *groups, const uint8_t gid[16]);

/* Makes the answer due for each group that is now attached, and returns the next change to make. */
struct verbs_group_change verbs_groups_compare(struct verbs_groups *groups,
					       const struct verbs_attachments *attachments);

/* Makes `error` the answer for the group that waits to be attached at `address`, if any does. */
void verbs_groups_refuse(struct verbs_groups *groups, const struct fabric_address *address,
			 int error);

/* Returns a group whose answer is due, or NULL. */
struct verbs_group *verbs_groups_next_answer(struct verbs_groups *groups);

/* BLOCKING. Only an attachment can fail. */
int verbs_attachments_change(struct verbs_attachments *attachments, struct ibv_qp *qp,
			     const struct verbs_group_change *change);

/* BLOCKING. Attaches `qp` to all of them or to none. */
int verbs_attach_all(const struct verbs_attachments *attachments, struct ibv_qp *qp);

/* BLOCKING. A QP cannot be destroyed while it is attached to anything. The list is kept. */
void verbs_detach_all(const struct verbs_attachments *attachments, struct ibv_qp *qp);

#endif
