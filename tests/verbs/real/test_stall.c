/* Real failures of a QP, brought about behind the library's back. No fault is injected. */
#include <infiniband/verbs.h>

#include "tests/support/node.h"

/* The one that was last brought up. */
static struct ibv_qp *latest_qp;

int __real_ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask);
int __wrap_ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask);

int __wrap_ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	if (attr->qp_state == IBV_QPS_RTS)
		latest_qp = qp;
	return __real_ibv_modify_qp(qp, attr, mask);
}

static void move_latest_qp(enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };

	CHECK_EQ(ibv_modify_qp(latest_qp, &attr, IBV_QP_STATE), 0);
}

static void survive_sqd(const char *bind, uint32_t flags, uint32_t count)
{
	struct node *receiver = node_open(&(struct udg_config){ .bind = bind, .flags = flags });
	struct node *sender = node_open(&(struct udg_config){ .bind = bind, .flags = flags });
	const udg_peer_id peer = node_connect(sender, receiver);
	const uint32_t qpn = latest_qp->qp_num;

	CHECK(!sender->info.faults_enabled);
	CHECK(!(flags & UDG_NO_SRQ) || !sender->info.shared_receive_queue);
	node_send_until_heard(sender, peer, receiver);
	node_settle(sender);

	move_latest_qp(IBV_QPS_SQD);
	node_send(sender, peer, count, 200, 0);
	RUN_UNTIL(sender->event_counts[UDG_EVENT_RECOVERED]);
	CHECK_EQ(node_event(sender, UDG_EVENT_RECOVERED)->cause, UDG_CAUSE_STALL);
	CHECK_EQ(node_event(sender, UDG_EVENT_RECOVERED)->step, UDG_STEP_RESET);
	CHECK_EQ(latest_qp->qp_num, qpn);

	node_send_until_heard(sender, peer, receiver);
	node_send_until_heard(receiver, receiver->last.peer, sender);
	node_settle(sender);
	CHECK_EQ(node_stats(sender).stalls, 1);
	CHECK_GE(sender->outcomes[UDG_OUTCOME_UNKNOWN], 1);
	CHECK(!receiver->corrupt && !receiver->duplicates);
}

NODE_TEST(a_qp_in_sqd_is_a_stall_that_a_reset_cures)
{
	survive_sqd(test_address(), 0, 300);
}

NODE_TEST(a_qp_in_sqd_is_survived_without_an_srq)
{
	survive_sqd(test_address(), UDG_NO_SRQ, 300);
}

NODE_TEST(one_datagram_shows_a_stall_over_ipv6_where_there_is_any)
{
	survive_sqd(test_address6() ? test_address6() : test_address(), 0, 1);
}

NODE_TEST(a_receiver_that_never_sends_recovers_its_failed_qp)
{
	struct node *sender = node_open(NULL);
	struct node *receiver = node_open(&(struct udg_config){ .flags = UDG_NO_SRQ });
	const udg_peer_id peer = node_connect(sender, receiver);

	node_send_until_heard(sender, peer, receiver);
	move_latest_qp(IBV_QPS_ERR);
	RUN_UNTIL(receiver->event_counts[UDG_EVENT_RECOVERED]);
	CHECK_EQ(node_event(receiver, UDG_EVENT_RECOVERED)->cause, UDG_CAUSE_QP_ERROR);
	node_send_until_heard(sender, peer, receiver);
}
