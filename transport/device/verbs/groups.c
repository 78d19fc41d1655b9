#include "transport/device/verbs/groups.h"

#include <stdlib.h>
#include <string.h>

#include "transport/device/verbs/result.h"

static const struct fabric_address *address_of(const struct verbs_group *group)
{
	return &group->answer.route.address;
}

static bool same_group(const struct fabric_address *a, const struct fabric_address *b)
{
	return a->lid == b->lid && memcmp(a->gid, b->gid, sizeof(a->gid)) == 0;
}

int verbs_groups_add(struct verbs_groups *groups, const struct device_event *answer)
{
	const uint64_t holder = verbs_groups_token(groups, answer->route.address.gid);
	struct verbs_group *members;

	if (holder && holder != answer->token)
		return -EADDRINUSE;
	members = reallocarray(groups->members, groups->count + 1, sizeof(*members));
	if (!members)
		return -ENOMEM;
	groups->members = members;
	verbs_groups_remove(groups, answer->token);
	members[groups->count++] = (struct verbs_group){ *answer, GROUP_ATTACHING };
	return 0;
}

bool verbs_groups_remove(struct verbs_groups *groups, uint64_t token)
{
	for (uint32_t i = 0; i < groups->count; i++) {
		if (groups->members[i].answer.token == token) {
			groups->members[i] = groups->members[--groups->count];
			return true;
		}
	}
	return false;
}

void verbs_groups_clear(struct verbs_groups *groups)
{
	free(groups->members);
	*groups = (struct verbs_groups){ 0 };
}

uint64_t verbs_groups_token(const struct verbs_groups *groups, const uint8_t gid[16])
{
	for (uint32_t i = 0; i < groups->count; i++)
		if (memcmp(address_of(&groups->members[i])->gid, gid, 16) == 0)
			return groups->members[i].answer.token;
	return 0;
}

static struct verbs_group *find_member(struct verbs_groups *groups,
				       const struct fabric_address *address)
{
	for (uint32_t i = 0; i < groups->count; i++)
		if (same_group(address_of(&groups->members[i]), address))
			return &groups->members[i];
	return NULL;
}

/* Detaching comes first, because an adapter has room for only so many attachments. */
struct verbs_group_change verbs_groups_compare(struct verbs_groups *groups,
					       const struct verbs_attachments *attachments)
{
	struct verbs_group_change change = { .action = GROUP_STAY };

	for (uint32_t i = 0; i < attachments->count; i++) {
		struct verbs_group *group = find_member(groups, &attachments->addresses[i]);

		if (!group)
			change = (struct verbs_group_change){ GROUP_DETACH,
							      attachments->addresses[i] };
		else if (group->stage == GROUP_ATTACHING)
			group->stage = GROUP_ANSWER_DUE;
	}
	for (uint32_t i = 0; i < groups->count && change.action == GROUP_STAY; i++)
		if (groups->members[i].stage == GROUP_ATTACHING)
			change = (struct verbs_group_change){ GROUP_ATTACH,
							      *address_of(&groups->members[i]) };
	return change;
}

void verbs_groups_refuse(struct verbs_groups *groups, const struct fabric_address *address,
			 int error)
{
	struct verbs_group *group = find_member(groups, address);

	if (group) {
		group->answer.error = error == -ENOSYS ? -EOPNOTSUPP : error;
		group->answer.why =
			group->answer.error == -EOPNOTSUPP
				? "the adapter does not support multicast"
				: "the adapter would not attach the queue pair to the group";
		group->stage = GROUP_ANSWER_DUE;
	}
}

struct verbs_group *verbs_groups_next_answer(struct verbs_groups *groups)
{
	for (uint32_t i = 0; i < groups->count; i++)
		if (groups->members[i].stage == GROUP_ANSWER_DUE)
			return &groups->members[i];
	return NULL;
}

static int attach(const struct fabric_address *address, struct ibv_qp *qp)
{
	union ibv_gid gid;

	memcpy(gid.raw, address->gid, sizeof(gid.raw));
	return verbs_result(ibv_attach_mcast(qp, &gid, address->lid));
}

static void detach(const struct fabric_address *addresses, uint32_t count, struct ibv_qp *qp)
{
	for (uint32_t i = 0; i < count; i++) {
		union ibv_gid gid;

		memcpy(gid.raw, addresses[i].gid, sizeof(gid.raw));
		ibv_detach_mcast(qp, &gid, addresses[i].lid);
	}
}

static int add_attachment(struct verbs_attachments *attachments, struct ibv_qp *qp,
			  const struct fabric_address *address)
{
	struct fabric_address *addresses =
		reallocarray(attachments->addresses, attachments->count + 1, sizeof(*addresses));
	int result;

	if (!addresses)
		return -ENOMEM;
	attachments->addresses = addresses;
	result = attach(address, qp);
	if (result == 0)
		addresses[attachments->count++] = *address;
	return result;
}

int verbs_attachments_change(struct verbs_attachments *attachments, struct ibv_qp *qp,
			     const struct verbs_group_change *change)
{
	if (change->action == GROUP_ATTACH)
		return add_attachment(attachments, qp, &change->address);
	for (uint32_t i = 0; change->action == GROUP_DETACH && i < attachments->count; i++) {
		if (same_group(&attachments->addresses[i], &change->address)) {
			detach(&change->address, 1, qp);
			attachments->addresses[i] = attachments->addresses[--attachments->count];
			break;
		}
	}
	return 0;
}

int verbs_attach_all(const struct verbs_attachments *attachments, struct ibv_qp *qp)
{
	for (uint32_t i = 0; i < attachments->count; i++) {
		const int result = attach(&attachments->addresses[i], qp);

		if (result < 0) {
			detach(attachments->addresses, i, qp);
			return result;
		}
	}
	return 0;
}

void verbs_detach_all(const struct verbs_attachments *attachments, struct ibv_qp *qp)
{
	detach(attachments->addresses, attachments->count, qp);
}
