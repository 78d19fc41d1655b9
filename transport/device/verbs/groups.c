#include "transport/device/verbs/groups.h"

#include <stdlib.h>
#include <string.h>

#include "transport/device/verbs/result.h"

static int attach(const struct verbs_group *group, struct ibv_qp *qp)
{
	return verbs_result(ibv_attach_mcast(qp, &group->gid, group->lid));
}

static void detach(const struct verbs_group *members, uint32_t count, struct ibv_qp *qp)
{
	for (uint32_t i = 0; i < count; i++)
		ibv_detach_mcast(qp, &members[i].gid, members[i].lid);
}

int verbs_groups_add(struct verbs_groups *groups, struct ibv_qp *qp, uint64_t token,
		     const struct fabric_address *address)
{
	struct verbs_group group = { .token = token, .lid = address->lid };
	struct verbs_group *members;
	int result;

	verbs_groups_remove(groups, qp, token);
	if (verbs_groups_token(groups, address->gid))
		return -EADDRINUSE;
	members = reallocarray(groups->members, groups->count + 1, sizeof(*members));
	if (!members)
		return -ENOMEM;
	groups->members = members;
	memcpy(group.gid.raw, address->gid, sizeof(group.gid.raw));
	result = attach(&group, qp);
	if (result == 0)
		members[groups->count++] = group;
	return result;
}

void verbs_groups_remove(struct verbs_groups *groups, struct ibv_qp *qp, uint64_t token)
{
	for (uint32_t i = 0; i < groups->count; i++) {
		if (groups->members[i].token == token) {
			detach(&groups->members[i], 1, qp);
			groups->members[i] = groups->members[--groups->count];
			return;
		}
	}
}

void verbs_groups_clear(struct verbs_groups *groups, struct ibv_qp *qp)
{
	verbs_groups_detach(groups, qp);
	free(groups->members);
	*groups = (struct verbs_groups){ 0 };
}

int verbs_groups_attach(const struct verbs_groups *groups, struct ibv_qp *qp)
{
	for (uint32_t i = 0; i < groups->count; i++) {
		const int result = attach(&groups->members[i], qp);

		if (result < 0) {
			detach(groups->members, i, qp);
			return result;
		}
	}
	return 0;
}

void verbs_groups_detach(const struct verbs_groups *groups, struct ibv_qp *qp)
{
	detach(groups->members, groups->count, qp);
}

uint64_t verbs_groups_token(const struct verbs_groups *groups, const uint8_t gid[16])
{
	for (uint32_t i = 0; i < groups->count; i++)
		if (memcmp(groups->members[i].gid.raw, gid, 16) == 0)
			return groups->members[i].token;
	return 0;
}
