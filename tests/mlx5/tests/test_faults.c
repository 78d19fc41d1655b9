/* Each fault has its symptom, and ends when it should. */
#include <errno.h>
#include <stdlib.h>

#include "tests/mlx5/tests/rig.h"

static void expect_stall(void)
{
	post_send(sge_of(rig.out, 64));
	expect_no_wc(rig.a.cq);
	CHECK_EQ(state_of(rig.a.qp), IBV_QPS_RTS);
}

static void replace_sender(void)
{
	CHECK_EQ(ibv_destroy_qp(rig.a.qp), 0);
	rig.a.qp = create_qp(rig.a.cq, NULL);
	bring_up(rig.a.qp, 1, 0);
}

TEST(stuck_qp_does_not_even_flush_until_it_is_reset)
{
	rig_open(1);
	CHECK(mlx5_fault("stick reset"));
	expect_stall();
	CHECK_EQ(move_to(rig.a.qp, IBV_QPS_ERR), 0);
	expect_no_wc(rig.a.cq);
	restart(rig.a.qp, 1, 0);
	expect_delivery();
	rig_close();
}

TEST(qp_stuck_for_good_is_cured_only_by_a_new_one)
{
	rig_open(1);
	CHECK(mlx5_fault("stick new-qp"));
	restart(rig.a.qp, 1, 0);
	expect_stall();
	replace_sender();
	expect_delivery();
	rig_close();
}

TEST(timed_stall_holds_new_qps_too_and_then_lets_go)
{
	uint64_t start_ns;

	rig_open(1);
	CHECK(mlx5_fault("stick 600000"));
	replace_sender();
	expect_stall();
	start_ns = fabric_now_ns();
	CHECK(mlx5_fault("stick 30"));
	expect_wc(rig.a.cq, IBV_WC_SUCCESS);
	CHECK_GE(fabric_now_ns() - start_ns, 30 * NS_PER_MS);
	rig_close();
}

TEST(fault_spares_other_nodes_ports_and_qps)
{
	rig_open(2);
	CHECK(mlx5_fault("--node 1 stick reset") && mlx5_fault("--port 2 stick reset"));
	CHECK(mlx5_fault("--qpn %u sqe", rig.b.qp->qp_num));
	expect_delivery();
	rig_close();
}

TEST(qp_in_sqe_flushes_sends_and_still_receives)
{
	struct end sender;

	rig_open(1);
	CHECK(mlx5_fault("--qpn %u sqe", rig.a.qp->qp_num));
	post_send(sge_of(rig.out, 64));
	post_send(sge_of(rig.out, 64));
	expect_wc(rig.a.cq, IBV_WC_LOC_QP_OP_ERR);
	expect_wc(rig.a.cq, IBV_WC_WR_FLUSH_ERR);
	sender = rig.a;
	rig.a = rig.b;
	rig.b = sender;
	expect_delivery();
	rig.b = rig.a;
	rig.a = sender;

	/* The driver takes the QP to be in RTS until a query tells it otherwise. */
	CHECK_EQ(move_to(rig.a.qp, IBV_QPS_RTS), EINVAL);
	CHECK_EQ(state_of(rig.a.qp), IBV_QPS_SQE);
	CHECK_EQ(move_to(rig.a.qp, IBV_QPS_RTS), 0);
	expect_delivery();
	rig_close();
}

TEST(overrun_cq_fails_every_qp_that_uses_it_from_then_on)
{
	rig_open(1);
	CHECK(mlx5_fault("--qpn %u overrun-cq send", rig.a.qp->qp_num));
	CHECK(expect_event(IBV_EVENT_CQ_ERR).element.cq == rig.a.cq);
	CHECK(expect_event(IBV_EVENT_QP_FATAL).element.qp == rig.a.qp);
	CHECK(state_of(rig.a.qp) == IBV_QPS_ERR && state_of(rig.b.qp) == IBV_QPS_RTS);
	replace_sender();
	post_send(sge_of(rig.out, 64));
	CHECK(expect_event(IBV_EVENT_QP_FATAL).element.qp == rig.a.qp);
	expect_no_wc(rig.a.cq);
	CHECK(mlx5_fault("--qpn %u overrun-cq receive", rig.b.qp->qp_num));
	CHECK(expect_event(IBV_EVENT_CQ_ERR).element.cq == rig.b.cq);
	rig_close();
}

TEST(port_that_is_down_says_so_and_loses_packets)
{
	rig_open(2);
	CHECK(mlx5_fault("--port 2 port-down"));
	CHECK_EQ(expect_event(IBV_EVENT_PORT_ERR).element.port_num, 2);
	CHECK(port_of(1).state == IBV_PORT_ACTIVE && port_of(2).state == IBV_PORT_DOWN);
	expect_loss(1, COUNTER_LOST);
	CHECK(mlx5_fault("port-up"));
	CHECK_EQ(expect_event(IBV_EVENT_PORT_ACTIVE).element.port_num, 2);
	expect_delivery();
	rig_close();
}

TEST(silent_loss_has_a_direction_and_no_event)
{
	rig_open(2);
	CHECK(mlx5_fault("--port 1 drop rx") && mlx5_fault("--port 2 drop tx"));
	expect_delivery();
	CHECK(mlx5_fault("--port 1 drop tx"));
	expect_loss(1, COUNTER_LOST);
	CHECK(mlx5_fault("cure") && mlx5_fault("--port 2 drop rx"));
	expect_loss(1, COUNTER_LOST);
	CHECK(!is_readable(rig.context->async_fd, 0));
	rig_close();
}

TEST(qp_reaches_itself_through_silent_loss)
{
	struct ibv_sge sge;

	rig_open(1);
	CHECK(mlx5_fault("drop both"));
	expect_loss(1, COUNTER_LOST);
	sge = sge_of(rig.out, 64);
	post_receive(sge_of(rig.in, SLOT_BYTES));
	post(rig.b.qp, send_to_b(&sge));
	expect_wc(rig.b.cq, IBV_WC_SUCCESS);
	CHECK_EQ(expect_wc(rig.b.cq, IBV_WC_SUCCESS).opcode, IBV_WC_RECV);
	rig_close();
}

TEST(new_lid_is_announced_and_the_old_one_leads_nowhere)
{
	rig_open(2);
	CHECK(mlx5_fault("--port 2 lid 999"));
	CHECK_EQ(expect_event(IBV_EVENT_LID_CHANGE).element.port_num, 2);
	CHECK_EQ(port_of(2).lid, 999);
	expect_loss(1, COUNTER_LOST);
	rig_aim((struct ibv_ah_attr){ .dlid = 999, .port_num = 1 });
	expect_delivery();
	rig_close();
}

TEST(hung_firmware_blocks_commands_but_not_packets)
{
	uint64_t start_ns;

	rig_open(1);
	CHECK(mlx5_fault("hang 600000"));
	expect_delivery();
	start_ns = fabric_now_ns();
	CHECK(mlx5_fault("--after-ms 30 cure"));
	CHECK_EQ(move_to(rig.a.qp, IBV_QPS_ERR), 0);
	CHECK_GE(fabric_now_ns() - start_ns, 30 * NS_PER_MS);
	rig_close();
}

TEST(wedged_qp_refuses_reset_and_destruction_but_its_memory_can_be_deregistered)
{
	rig_open(1);
	post_receive(sge_of(rig.in, SLOT_BYTES));
	CHECK(mlx5_fault("wedge"));
	CHECK_EQ(move_to(rig.b.qp, IBV_QPS_RESET), ETIMEDOUT);
	CHECK_EQ(ibv_destroy_qp(rig.b.qp), ETIMEDOUT);
	CHECK_EQ(ibv_destroy_cq(rig.b.cq), EBUSY);
	CHECK_EQ(ibv_dereg_mr(rig.mr), 0);
	rig.mr = NULL;
	CHECK(mlx5_fault("cure"));
	rig_close();
}

TEST(vanished_device_gives_eio_and_returns_only_to_new_contexts)
{
	struct ibv_async_event event;
	struct rig old;

	rig_open(1);
	CHECK(mlx5_fault("vanish"));
	expect_event(IBV_EVENT_DEVICE_FATAL);
	CHECK(is_readable(rig.context->async_fd, 0));
	CHECK(ibv_get_async_event(rig.context, &event) < 0 && errno == EIO);
	CHECK_EQ(move_to(rig.a.qp, IBV_QPS_RESET), EIO);
	CHECK(!open_device());
	post_send(sge_of(rig.out, 64));

	old = rig;
	CHECK(mlx5_fault("return"));
	rig_open(1);
	expect_delivery();
	rig_close();
	rig = old;
	CHECK(!ibv_alloc_pd(rig.context) && errno == EIO);
	rig_close();
}

/* Without this, libibverbs keeps the memory of objects that a vanished device could not destroy. */
__attribute__((constructor)) static void allow_cleaning_up(void)
{
	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1);
}

TEST(scheduled_fault_comes_after_exactly_that_many_sends)
{
	rig_open(1);
	CHECK(mlx5_fault("--after-sends 3 stick reset"));
	for (int i = 0; i < 8; i++)
		post_send(sge_of(rig.out, 64));
	for (int i = 0; i < 3; i++)
		expect_wc(rig.a.cq, IBV_WC_SUCCESS);
	expect_no_wc(rig.a.cq);
	rig_close();
}
