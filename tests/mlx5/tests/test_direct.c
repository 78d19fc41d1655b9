/* Mistakes that only a program which writes its own WQEs and doorbells can make. */
#include <string.h>

#include "tests/mlx5/tests/rig.h"

struct wqe {
	struct mlx5_wqe_ctrl_seg control;
	struct mlx5_wqe_av av;
};

static struct mlx5dv_qp view_of(struct ibv_qp *qp)
{
	struct mlx5dv_qp view = { 0 };

	CHECK_EQ(mlx5dv_init_obj(&(struct mlx5dv_obj){ .qp = { qp, &view } }, MLX5DV_OBJ_QP), 0);
	return view;
}

/* Writes an empty, signalled send from a to b, which fills one block. */
static struct wqe *write_wqe(uint16_t index)
{
	const struct mlx5dv_qp view = view_of(rig.a.qp);
	struct wqe *wqe = (struct wqe *)view.sq.buf + index % view.sq.wqe_cnt;
	struct mlx5dv_ah ah = { 0 };

	CHECK_EQ(mlx5dv_init_obj(&(struct mlx5dv_obj){ .ah = { rig.ah, &ah } }, MLX5DV_OBJ_AH), 0);
	mlx5dv_set_ctrl_seg(&wqe->control, index, MLX5_OPCODE_SEND, 0, rig.a.qp->qp_num,
			    MLX5_WQE_CTRL_CQ_UPDATE, sizeof(*wqe) / 16, 0, 0);
	wqe->av = *ah.av;
	wqe->av.dqp_dct = htobe32(rig.b.qp->qp_num | MLX5_EXTENDED_UD_AV);
	wqe->av.key.qkey.qkey = htobe32(QKEY);
	return wqe;
}

static void set_record(struct ibv_qp *qp, int which, uint32_t count)
{
	*(_Atomic uint32_t *)&view_of(qp).dbrec[which] = htobe32(count);
}

static void ring(const struct wqe *wqe)
{
	uint64_t doorbell;

	memcpy(&doorbell, wqe, sizeof(doorbell));
	*(_Atomic uint64_t *)view_of(rig.a.qp).bf.reg = doorbell;
	state_of(rig.a.qp);
}

TEST(send_waits_for_its_doorbell_and_then_hands_over_the_cqe)
{
	struct mlx5dv_cq cq = { 0 };
	struct mlx5_cqe64 *cqe;
	struct wqe *wqe;

	rig_open(1);
	CHECK_EQ(mlx5dv_init_obj(&(struct mlx5dv_obj){ .cq = { rig.a.cq, &cq } }, MLX5DV_OBJ_CQ),
		 0);
	cqe = cq.buf;
	post_receive(sge_of(rig.in, SLOT_BYTES));
	wqe = write_wqe(0);
	set_record(rig.a.qp, MLX5_SND_DBR, 1);
	expect_no_wc(rig.b.cq);
	CHECK_EQ(mlx5dv_get_cqe_opcode(cqe), MLX5_CQE_INVALID);
	ring(wqe);
	CHECK(mlx5dv_get_cqe_opcode(cqe) == MLX5_CQE_REQ && mlx5dv_get_cqe_owner(cqe) == 0);
	CHECK_EQ(expect_wc(rig.b.cq, IBV_WC_SUCCESS).byte_len, GRH);
	rig_close();
}

TEST(doorbell_that_was_never_rung_is_reported_at_reset)
{
	rig_open(1);
	write_wqe(0);
	set_record(rig.a.qp, MLX5_SND_DBR, 1);
	CHECK_EQ(move_to(rig.a.qp, IBV_QPS_RESET), 0);
	expect_misuse("never rung");
	rig_close();
}

TEST(doorbell_must_follow_its_record_and_name_its_qp_in_rts)
{
	struct wqe *wqe;

	rig_open(1);
	wqe = write_wqe(0);
	ring(wqe);
	expect_misuse("with its record still at 0");
	wqe->control.qpn_ds ^= htobe32(1 << 8);
	ring(wqe);
	expect_misuse("was rung with QPN");
	CHECK_EQ(move_to(rig.a.qp, IBV_QPS_RESET), 0);
	ring(write_wqe(0));
	expect_misuse("before the QP reached RTS");
	expect_no_wc(rig.a.cq);
	rig_close();
}

TEST(malformed_wqe_fails_with_the_reason)
{
	static const struct {
		size_t offset;
		uint8_t value;
		const char *reason;
	} flaws[] = {
		{ 1, 0xff, "another index" },
		{ 3, MLX5_OPCODE_RDMA_WRITE, "opcode that UD lacks" },
		{ 7, 0, "impossible size" },
		{ 7, 2, "whole address vector" },
		{ 7, 5, "past the doorbell record" },
		{ offsetof(struct wqe, av.dqp_dct), 0, "whole address vector" },
	};

	for (size_t i = 0; i < sizeof(flaws) / sizeof(flaws[0]); i++) {
		struct wqe *wqe, doorbell;

		rig_open(1);
		wqe = write_wqe(0);
		doorbell = *wqe;
		((uint8_t *)wqe)[flaws[i].offset] = flaws[i].value;
		set_record(rig.a.qp, MLX5_SND_DBR, 1);
		ring(&doorbell);
		expect_misuse(flaws[i].reason);
		CHECK_EQ(state_of(rig.a.qp), IBV_QPS_SQE);
		rig_close();
	}
}

TEST(overrunning_the_send_ring_is_fatal)
{
	uint16_t size;

	rig_open(1);
	size = (uint16_t)view_of(rig.a.qp).sq.wqe_cnt;
	set_record(rig.a.qp, MLX5_SND_DBR, size + 1U);
	ring(write_wqe(size));
	CHECK(expect_event(IBV_EVENT_QP_FATAL).element.qp == rig.a.qp);
	expect_misuse("in a send ring of");
	rig_close();
}

TEST(overrunning_the_receive_ring_is_fatal)
{
	rig_open(1);
	set_record(rig.b.qp, MLX5_RCV_DBR, view_of(rig.b.qp).rq.wqe_cnt + 1);
	post_send(sge_of(rig.out, 64));
	CHECK(expect_event(IBV_EVENT_QP_FATAL).element.qp == rig.b.qp);
	expect_misuse("in a receive ring of");
	rig_close();
}
