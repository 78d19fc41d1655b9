/* What an adapter and its driver refuse, as reached through verbs. */
#include <errno.h>
#include <sys/mman.h>

#include "tests/mlx5/tests/rig.h"

static void expect_send_error(struct ibv_sge sge, enum ibv_wc_status status, const char *reason)
{
	post_send(sge);
	expect_wc(rig.a.cq, status);
	expect_misuse(reason);
	CHECK_EQ(state_of(rig.a.qp), IBV_QPS_SQE);
	CHECK_EQ(move_to(rig.a.qp, IBV_QPS_RTS), 0);
}

static void expect_receive_error(struct ibv_sge sge, enum ibv_wc_status status, const char *reason)
{
	post_receive(sge);
	post_receive(sge_of(rig.in, SLOT_BYTES));
	post_send(sge_of(rig.out, 64));
	expect_wc(rig.a.cq, IBV_WC_SUCCESS);
	expect_wc(rig.b.cq, status);
	expect_wc(rig.b.cq, IBV_WC_WR_FLUSH_ERR);
	expect_misuse(reason);
	CHECK_EQ(state_of(rig.b.qp), IBV_QPS_ERR);
	restart(rig.b.qp, 1, 0);
}

TEST(send_must_lie_within_its_region)
{
	rig_open(1);
	expect_send_error(sge_of(rig.out + MEMORY_BYTES - 63, 64), IBV_WC_LOC_PROT_ERR,
			  "does not cover");
	expect_send_error((struct ibv_sge){ (uintptr_t)rig.out - 1, 64, rig.mr->lkey },
			  IBV_WC_LOC_PROT_ERR, "does not cover");
	post_send(sge_of(rig.out + MEMORY_BYTES - 64, 64));
	expect_wc(rig.a.cq, IBV_WC_SUCCESS);
	rig_close();
}

TEST(lkey_dies_with_its_region_though_the_handle_is_reused)
{
	struct ibv_sge old;

	rig_open(1);
	old = sge_of(rig.out, 64);
	CHECK_EQ(ibv_dereg_mr(rig.mr), 0);
	rig.mr = ibv_reg_mr(rig.pd, rig.out, MEMORY_BYTES, IBV_ACCESS_LOCAL_WRITE);
	CHECK(rig.mr && rig.mr->lkey >> 8 == old.lkey >> 8);
	expect_send_error(old, IBV_WC_LOC_PROT_ERR, "is not registered");
	expect_delivery();
	rig_close();
}

TEST(lkey_is_good_in_its_own_protection_domain_alone)
{
	struct ibv_pd *pd;
	struct ibv_mr *mr;

	rig_open(1);
	pd = ibv_alloc_pd(rig.context);
	CHECK(pd);
	mr = ibv_reg_mr(pd, rig.out, SLOT_BYTES, 0);
	CHECK(mr);
	expect_send_error((struct ibv_sge){ (uintptr_t)rig.out, 64, mr->lkey }, IBV_WC_LOC_PROT_ERR,
			  "another protection domain");
	CHECK(ibv_dereg_mr(mr) == 0 && ibv_dealloc_pd(pd) == 0);
	rig_close();
}

TEST(send_may_fill_the_mtu_and_no_more)
{
	rig_open(1);
	expect_send_error(sge_of(rig.out, MAX_MTU + 1), IBV_WC_LOC_LEN_ERR, "the MTU is 4096");
	post_receive(sge_of(rig.in, GRH + MAX_MTU));
	post_send(sge_of(rig.out, MAX_MTU));
	CHECK_EQ(expect_wc(rig.b.cq, IBV_WC_SUCCESS).byte_len, GRH + MAX_MTU);
	rig_close();
}

TEST(receive_needs_room_for_the_grh_and_the_right_to_write)
{
	struct ibv_mr *read_only;

	rig_open(1);
	expect_receive_error(sge_of(rig.in, GRH + 63), IBV_WC_LOC_LEN_ERR, "into a buffer of 103");
	read_only = ibv_reg_mr(rig.pd, rig.in, SLOT_BYTES, 0);
	CHECK(read_only);
	expect_receive_error((struct ibv_sge){ (uintptr_t)rig.in, SLOT_BYTES, read_only->lkey },
			     IBV_WC_LOC_PROT_ERR, "lacks IBV_ACCESS_LOCAL_WRITE");
	CHECK_EQ(ibv_dereg_mr(read_only), 0);
	rig_close();
}

TEST(only_mapped_memory_can_be_registered)
{
	rig_open(1);
	CHECK(!ibv_reg_mr(rig.pd, (void *)4096, 4096, 0) && errno == EFAULT);
	CHECK(!ibv_reg_mr(rig.pd, rig.in, 64, IBV_ACCESS_REMOTE_WRITE) && errno == EINVAL);
	rig_close();
}

TEST(deregistering_under_a_posted_send_is_misuse_and_fails_the_send)
{
	rig_open(1);
	CHECK(mlx5_fault("stick reset"));
	post_send(sge_of(rig.out, 64));
	CHECK_EQ(ibv_dereg_mr(rig.mr), 0);
	rig.mr = NULL;
	expect_misuse("deregistered while a send");
	CHECK(mlx5_fault("cure"));
	expect_wc(rig.a.cq, IBV_WC_LOC_PROT_ERR);
	expect_misuse("is not registered");
	rig_close();
}

TEST(unmapping_under_a_posted_receive_is_misuse_and_fails_the_receive)
{
	rig_open(1);
	post_receive(sge_of(rig.in, SLOT_BYTES));
	CHECK_EQ(munmap(rig.in, SLOT_BYTES), 0);
	CHECK(mmap(rig.in, SLOT_BYTES, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
	      rig.in);
	expect_misuse("unmapped while a receive");
	post_send(sge_of(rig.out, 64));
	expect_wc(rig.a.cq, IBV_WC_SUCCESS);
	expect_wc(rig.b.cq, IBV_WC_LOC_PROT_ERR);
	expect_misuse("was unmapped");
	rig_close();
}

static void expect_refusal(struct ibv_qp_attr attr, int mask, const char *reason)
{
	CHECK_EQ(ibv_modify_qp(rig.a.qp, &attr, IBV_QP_STATE | mask), EINVAL);
	expect_misuse(reason);
}

TEST(qp_changes_state_only_in_order_and_with_the_right_attributes)
{
	const int all = IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY;
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT, .port_num = 1 };

	rig_open(1);
	CHECK_EQ(move_to(rig.a.qp, IBV_QPS_SQD), EINVAL);
	expect_refusal(init, all, "from RTS to INIT");
	CHECK_EQ(move_to(rig.a.qp, IBV_QPS_ERR), 0);
	expect_refusal((struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS }, 0, "from ERR to RTS");
	CHECK_EQ(move_to(rig.a.qp, IBV_QPS_RESET), 0);
	expect_refusal((struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, 0, "from RESET to ERR");
	expect_refusal(init, all & ~IBV_QP_QKEY, "attribute mask");
	expect_refusal(init, all | IBV_QP_ACCESS_FLAGS, "attribute mask");
	init.port_num = 3;
	expect_refusal(init, all, "port 3");
	init.port_num = 1;
	init.pkey_index = port_of(1).pkey_tbl_len;
	expect_refusal(init, all, "P_Key index 4");
	CHECK_EQ(state_of(rig.a.qp), IBV_QPS_RESET);
	rig_close();
}

TEST(wrong_qkey_is_dropped_and_counted)
{
	struct ibv_qp_attr attr = { .qkey = QKEY + 1 };
	struct ibv_send_wr wr;
	struct ibv_sge sge;

	rig_open(1);
	post_receive(sge_of(rig.in, SLOT_BYTES));
	CHECK_EQ(ibv_modify_qp(rig.b.qp, &attr, IBV_QP_QKEY), 0);
	expect_loss(1, COUNTER_BAD_QKEY);
	CHECK_EQ(port_of(1).qkey_viol_cntr, mlx5_counter(1, COUNTER_BAD_QKEY));

	/* The top bit stands for the sender's own Q_Key. */
	CHECK_EQ(ibv_modify_qp(rig.a.qp, &attr, IBV_QP_QKEY), 0);
	sge = sge_of(rig.out, 64);
	wr = send_to_b(&sge);
	wr.wr.ud.remote_qkey = 1U << 31;
	post(rig.a.qp, wr);
	expect_wc(rig.b.cq, IBV_WC_SUCCESS);
	rig_close();
}

TEST(pkeys_must_share_a_partition_and_one_must_be_a_full_member)
{
	enum {
		FULL = 1,
		LIMITED = 2,
	};

	rig_open(1);
	restart(rig.b.qp, 1, LIMITED);
	expect_loss(1, COUNTER_BAD_PKEY);
	restart(rig.a.qp, 1, LIMITED);
	expect_loss(1, COUNTER_BAD_PKEY);
	restart(rig.a.qp, 1, FULL);
	expect_delivery();
	rig_close();
}

TEST(err_flushes_every_wqe_even_if_unsignalled)
{
	struct ibv_send_wr wr;
	struct ibv_sge sge;

	rig_open(1);
	sge = sge_of(rig.out, 64);
	wr = send_to_b(&sge);
	wr.send_flags = 0;
	post_receive(sge_of(rig.in, SLOT_BYTES));
	CHECK_EQ(move_to(rig.b.qp, IBV_QPS_ERR), 0);
	expect_wc(rig.b.cq, IBV_WC_WR_FLUSH_ERR);
	post(rig.a.qp, wr);
	expect_no_wc(rig.a.cq);
	CHECK_EQ(move_to(rig.a.qp, IBV_QPS_ERR), 0);
	post(rig.a.qp, wr);
	expect_wc(rig.a.cq, IBV_WC_WR_FLUSH_ERR);
	rig_close();
}

TEST(cq_that_is_too_small_overruns_and_fails_its_qp)
{
	struct ibv_sge sge;
	struct ibv_cq *cq;
	struct ibv_qp *qp;

	rig_open(1);
	cq = ibv_create_cq(rig.context, 3, NULL, NULL, 0);
	CHECK(cq && cq->cqe == 3);
	qp = create_qp(cq, NULL);
	bring_up(qp, 1, 0);
	sge = sge_of(rig.out, 64);
	for (int i = 0; i < 4; i++)
		post(qp, send_to_b(&sge));
	CHECK_EQ(state_of(qp), IBV_QPS_RTS);
	post(qp, send_to_b(&sge));
	CHECK(expect_event(IBV_EVENT_CQ_ERR).element.cq == cq);
	CHECK(expect_event(IBV_EVENT_QP_FATAL).element.qp == qp);
	expect_misuse("overran a CQ of 4");
	CHECK(ibv_destroy_qp(qp) == 0 && ibv_destroy_cq(cq) == 0);
	rig_close();
}

TEST(object_in_use_cannot_be_destroyed)
{
	rig_open(1);
	CHECK_EQ(ibv_destroy_cq(rig.a.cq), EBUSY);
	expect_misuse("a CQ was destroyed");
	CHECK_EQ(ibv_dealloc_pd(rig.pd), EBUSY);
	expect_misuse("a protection domain was destroyed");
	rig_close();
}
