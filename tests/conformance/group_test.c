/* Multicast. */
#include <errno.h>

#include "tests/support/node.h"

#define MEMBERS 3u

static void check_all_hear_each_other(struct node *members[MEMBERS], const udg_peer_id ids[MEMBERS])
{
	static uint64_t number;

	for (uint32_t from = 0; from < MEMBERS; from++) {
		for (uint32_t step = 1; step < MEMBERS; step++) {
			const uint32_t to = (from + step) % MEMBERS;

			members[from]->next_number = number;
			node_send_until_heard(members[from], ids[from], members[to]);
			number = members[from]->next_number;
			CHECK_EQ(members[to]->last.group, ids[to]);
		}
	}
}

NODE_TEST_IF(test_has_cm, three_members_keep_hearing_each_other_through_every_recovery_step)
{
	static const char *const faults[] = { "cq-error@0", "qp-error@0", "gid-change@0",
					      "port-down@0+200ms", "device-fatal@0" };
	const struct test_name group = test_group();
	struct node *members[MEMBERS];
	udg_peer_id ids[MEMBERS];

	for (uint32_t i = 0; i < MEMBERS; i++) {
		members[i] = node_open(&(struct udg_config){ .fault = i == 1 ? "" : NULL });
		ids[i] = node_join(members[i], group.text, 0);
	}
	check_all_hear_each_other(members, ids);
	for (uint32_t i = 0; i < sizeof(faults) / sizeof(faults[0]); i++) {
		CHECK_EQ(udg_fault_inject(members[1]->endpoint, faults[i]), 0);
		RUN_UNTIL(node_stats(members[1]).recoveries == i + 1);
		check_all_hear_each_other(members, ids);
	}
	CHECK_EQ(node_stats(members[1]).rebuilds, 1);
	for (uint32_t i = 0; i < MEMBERS; i++)
		CHECK_EQ(members[i]->duplicates + members[i]->corrupt, 0);
}

NODE_TEST_IF(test_has_cm, a_member_hears_itself_only_if_it_asks)
{
	const struct test_name group = test_group();
	struct node *deaf = node_open(NULL);
	struct node *vain = node_open(NULL);
	const udg_peer_id deaf_id = node_join(deaf, group.text, 0);
	const udg_peer_id vain_id = node_join(vain, group.text, UDG_GROUP_HEAR_SELF);

	node_send(deaf, deaf_id, 3, 64, 0);
	RUN_UNTIL(vain->received == 3);
	node_send(vain, vain_id, 1, 100, 0);
	RUN_UNTIL(vain->received == 4 && deaf->last.length == 100);
	CHECK_EQ(deaf->received, 1);
}

NODE_TEST_IF(test_has_cm, a_group_message_can_be_large_and_can_be_answered_in_private)
{
	const struct test_name group = test_group();
	struct node *a = node_open(NULL);
	struct node *b = node_open(NULL);
	const udg_peer_id id = node_join(a, group.text, 0);

	node_join(b, group.text, 0);
	node_send(a, id, 1, 50000, 0);
	RUN_UNTIL(b->received == 1);
	CHECK_EQ(b->last.length, 50000);
	CHECK_EQ(b->corrupt, 0);
	node_send(b, b->last.peer, 1, 64, UDG_SEND_RELIABLE);
	RUN_UNTIL(a->received == 1);
	CHECK_EQ(a->last.group, 0);
}

NODE_TEST_IF(test_has_cm, a_member_hears_only_its_own_groups_and_none_that_it_has_left)
{
	const struct test_name names[] = { test_group(), test_group() };
	struct node *a = node_open(NULL);
	struct node *b = node_open(NULL);
	const udg_peer_id to[] = { node_join(a, names[0].text, 0), node_join(a, names[1].text, 0) };
	const udg_peer_id left = node_join(b, names[0].text, 0);
	const udg_peer_id kept = node_join(b, names[1].text, 0);

	node_send(a, to[0], 1, 64, 0);
	RUN_UNTIL(b->received == 1);
	CHECK_EQ(b->last.group, left);
	CHECK_EQ(udg_group_leave(b->endpoint, left), 0);
	CHECK_EQ(udg_group_leave(b->endpoint, left), -ENOENT);
	node_send(a, to[0], 4, 64, 0);
	node_send(a, to[1], 1, 64, 0);
	RUN_UNTIL(b->last.group == kept);
	CHECK_EQ(b->received, 2);
}

NODE_TEST_IF(test_has_cm, what_a_group_cannot_do_is_refused)
{
	struct node *a = node_open(NULL);
	udg_peer_id id;

	CHECK_EQ(udg_group_join(a->endpoint, a->info.address, 0, &id), -EINVAL);
	CHECK_CONTAINS(udg_last_error(a->endpoint), "multicast");
	CHECK_EQ(udg_group_join(a->endpoint, test_group().text, 1u << 9, &id), -EINVAL);
	id = node_join(a, test_group().text, 0);
	CHECK_EQ(node_try_send(a, id, 64, UDG_SEND_RELIABLE), -EOPNOTSUPP);
}
