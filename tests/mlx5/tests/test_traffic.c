/* What a correct program sees, on two InfiniBand ports that share a plane. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/mlx5/tests/rig.h"

TEST(receive_names_its_source_and_has_no_grh_unless_one_was_sent)
{
	struct ibv_wc wc;

	rig_open(2);
	CHECK(port_of(1).lid != port_of(2).lid);
	rig_aim((struct ibv_ah_attr){ .dlid = port_of(2).lid, .sl = 5, .port_num = 1 });
	wc = expect_delivery();
	CHECK_EQ(wc.slid, port_of(1).lid);
	CHECK_EQ(wc.sl, 5);
	CHECK_EQ(wc.src_qp, rig.a.qp->qp_num);
	CHECK_EQ(wc.qp_num, rig.b.qp->qp_num);
	CHECK_EQ(wc.wc_flags, 0);
	rig_close();
}

TEST(global_route_brings_a_grh_and_needs_the_right_gid)
{
	struct ibv_ah_attr path = { .is_global = 1, .port_num = 1, .grh.hop_limit = 9 };
	struct ibv_grh grh;
	union ibv_gid source;

	rig_open(2);
	path.dlid = port_of(2).lid;
	CHECK_EQ(ibv_query_gid(rig.context, 1, 0, &source), 0);
	CHECK_EQ(ibv_query_gid(rig.context, 2, 0, &path.grh.dgid), 0);
	rig_aim(path);
	CHECK_EQ(expect_delivery().wc_flags, IBV_WC_GRH);
	memcpy(&grh, rig.in, sizeof(grh));
	CHECK_EQ(memcmp(grh.sgid.raw, source.raw, sizeof(source.raw)), 0);
	CHECK_EQ(grh.hop_limit, 9);
	path.grh.dgid = source;
	rig_aim(path);
	expect_loss(1, COUNTER_LOST);
	rig_close();
}

TEST(packet_needs_the_port_of_its_qp_and_a_posted_receive)
{
	rig_open(2);
	expect_loss(2, COUNTER_NO_BUFFER);
	post_receive(sge_of(rig.in, SLOT_BYTES));
	rig_aim((struct ibv_ah_attr){ .dlid = port_of(1).lid, .port_num = 1 });
	expect_loss(1, COUNTER_NO_QP);
	rig_close();
}

TEST(gathered_inline_and_immediate_data_arrive_whole_as_the_rings_wrap)
{
	rig_open(1);
	for (uint32_t length = 2; length <= 300; length++) {
		struct ibv_sge from[] = { sge_of(rig.out, 1), sge_of(rig.out + 1, length - 1) };
		struct ibv_sge to[] = { sge_of(rig.in, length), sge_of(rig.in + length, GRH) };
		struct ibv_recv_wr receive = { .wr_id = length, .sg_list = to, .num_sge = 2 }, *bad;
		struct ibv_send_wr wr = send_to_b(from);
		struct ibv_wc wc;

		memset(rig.in, 0, SLOT_BYTES);
		wr.num_sge = 2;
		wr.opcode = IBV_WR_SEND_WITH_IMM;
		wr.imm_data = htobe32(length);
		wr.send_flags |= length % 3 ? IBV_SEND_INLINE : 0;
		CHECK_EQ(ibv_post_recv(rig.b.qp, &receive, &bad), 0);
		post(rig.a.qp, wr);
		expect_wc(rig.a.cq, IBV_WC_SUCCESS);
		wc = expect_wc(rig.b.cq, IBV_WC_SUCCESS);
		CHECK(wc.wr_id == length && be32toh(wc.imm_data) == length);
		CHECK_EQ(memcmp(rig.in + GRH, rig.out, length), 0);
	}
	rig_close();
}

static void *doorbell_of(struct ibv_qp *qp)
{
	struct mlx5dv_qp view = { 0 };

	CHECK_EQ(mlx5dv_init_obj(&(struct mlx5dv_obj){ .qp = { qp, &view } }, MLX5DV_OBJ_QP), 0);
	return view.bf.reg;
}

static void send_by_builder(struct ibv_qp *qp, struct ibv_cq_ex *cq, uint64_t id)
{
	struct ibv_qp_ex *builder = ibv_qp_to_qp_ex(qp);

	post_receive(sge_of(rig.in, SLOT_BYTES));
	ibv_wr_start(builder);
	builder->wr_id = id;
	builder->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_send(builder);
	ibv_wr_set_ud_addr(builder, rig.ah, rig.b.qp->qp_num, QKEY);
	ibv_wr_set_inline_data(builder, rig.out, 64);
	CHECK_EQ(ibv_wr_complete(builder), 0);
	CHECK_EQ(expect_wc(rig.b.cq, IBV_WC_SUCCESS).src_qp, qp->qp_num);
	state_of(qp);
	CHECK_EQ(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }), 0);
	CHECK(cq->status == IBV_WC_SUCCESS && cq->wr_id == id);
	ibv_end_poll(cq);
}

TEST(qps_of_a_thread_domain_share_a_doorbell_on_a_page_of_their_own)
{
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = IBV_QPT_UD,
		.cap = { .max_send_wr = DEPTH, .max_send_sge = 1, .max_inline_data = 64 },
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.send_ops_flags = IBV_QP_EX_WITH_SEND,
	};
	struct ibv_cq_init_attr_ex cq_attr = {
		.cqe = DEPTH,
		.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD,
		.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED,
	};
	struct ibv_parent_domain_init_attr parent = { 0 };
	struct ibv_qp *qps[2];
	struct ibv_cq_ex *cq;

	rig_open(1);
	parent.pd = rig.pd;
	parent.td = ibv_alloc_td(rig.context, &(struct ibv_td_init_attr){ 0 });
	CHECK(parent.td);
	attr.pd = cq_attr.parent_domain = ibv_alloc_parent_domain(rig.context, &parent);
	CHECK(attr.pd);
	cq = ibv_create_cq_ex(rig.context, &cq_attr);
	CHECK(cq);
	attr.send_cq = attr.recv_cq = ibv_cq_ex_to_cq(cq);
	for (size_t i = 0; i < 2; i++) {
		qps[i] = ibv_create_qp_ex(rig.context, &attr);
		CHECK(qps[i]);
		bring_up(qps[i], 1, 0);
	}
	CHECK(doorbell_of(qps[0]) == doorbell_of(qps[1]));
	CHECK((uintptr_t)doorbell_of(qps[0]) / 4096 != (uintptr_t)doorbell_of(rig.a.qp) / 4096);
	for (uint64_t id = 0; id < 100; id++)
		send_by_builder(qps[id % 3 == 0], cq, id);
	CHECK(ibv_destroy_qp(qps[0]) == 0 && ibv_destroy_qp(qps[1]) == 0);
	CHECK_EQ(ibv_destroy_cq(attr.send_cq), 0);
	CHECK(ibv_dealloc_pd(attr.pd) == 0 && ibv_dealloc_td(parent.td) == 0);
	rig_close();
}

TEST(srq_keeps_its_receives_when_a_qp_fails_and_reports_its_limit)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = DEPTH, .max_sge = 1 } };
	struct ibv_srq *srq;
	struct ibv_sge sge;

	rig_open(1);
	srq = ibv_create_srq(rig.pd, &attr);
	CHECK(srq);
	CHECK_EQ(ibv_destroy_qp(rig.b.qp), 0);
	rig.b.qp = create_qp(rig.b.cq, srq);
	bring_up(rig.b.qp, 1, 0);
	sge = sge_of(rig.in, SLOT_BYTES);
	for (uint64_t id = 0; id < 10 * DEPTH; id++) {
		struct ibv_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 }, *bad;

		CHECK_EQ(ibv_post_srq_recv(srq, &wr, &bad), 0);
		CHECK_EQ(move_to(rig.b.qp, IBV_QPS_ERR), 0);
		CHECK(expect_event(IBV_EVENT_QP_LAST_WQE_REACHED).element.qp == rig.b.qp);
		restart(rig.b.qp, 1, 0);
		CHECK_EQ(ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = 1 },
					IBV_SRQ_LIMIT),
			 0);
		post_send(sge_of(rig.out, 64));
		expect_wc(rig.a.cq, IBV_WC_SUCCESS);
		CHECK_EQ(expect_wc(rig.b.cq, IBV_WC_SUCCESS).wr_id, id);
		CHECK(expect_event(IBV_EVENT_SRQ_LIMIT_REACHED).element.srq == srq);
	}
	/* An event that was never read goes with its QP. */
	CHECK_EQ(move_to(rig.b.qp, IBV_QPS_ERR), 0);
	CHECK(ibv_destroy_qp(rig.b.qp) == 0 && ibv_destroy_srq(srq) == 0);
	CHECK(!is_readable(rig.context->async_fd, 0));
	rig.b.qp = create_qp(rig.b.cq, NULL);
	rig_close();
}

static bool take_notification(void)
{
	struct ibv_cq *cq;
	void *context;

	state_of(rig.b.qp);
	if (!is_readable(rig.channel->fd, 0))
		return false;
	CHECK_EQ(ibv_get_cq_event(rig.channel, &cq, &context), 0);
	CHECK(cq == rig.b.cq);
	ibv_ack_cq_events(cq, 1);
	return true;
}

TEST(cq_gives_one_event_each_time_that_it_is_armed)
{
	rig_open(1);
	for (int round = 0; round < 6; round++) {
		expect_delivery();
		CHECK(!take_notification());
		CHECK_EQ(ibv_req_notify_cq(rig.b.cq, 0), 0);
		CHECK(!take_notification());
		expect_delivery();
		expect_delivery();
		CHECK(take_notification());
		CHECK(!take_notification());
	}
	rig_close();
}

TEST(cq_armed_for_solicited_packets_ignores_others)
{
	struct ibv_send_wr wr;
	struct ibv_sge sge;

	rig_open(1);
	CHECK_EQ(ibv_req_notify_cq(rig.b.cq, 1), 0);
	expect_delivery();
	CHECK(!take_notification());
	sge = sge_of(rig.out, 64);
	wr = send_to_b(&sge);
	wr.send_flags |= IBV_SEND_SOLICITED;
	post_receive(sge_of(rig.in, SLOT_BYTES));
	post(rig.a.qp, wr);
	CHECK(take_notification());
	rig_close();
}

TEST(thousands_of_qps_come_and_go_with_new_numbers)
{
	rig_open(1);
	for (int i = 0; i < 5000; i++) {
		const uint32_t old = rig.b.qp->qp_num;
		struct ibv_wc wc;

		CHECK_EQ(ibv_destroy_qp(rig.b.qp), 0);
		rig.b.qp = create_qp(rig.b.cq, NULL);
		CHECK(rig.b.qp->qp_num != old);
		CHECK_LE(rig.b.qp->handle, 100);
		bring_up(rig.b.qp, 1, 0);
		post_receive(sge_of(rig.in, SLOT_BYTES));
		post_send(sge_of(rig.out, 64));
		state_of(rig.a.qp);
		CHECK(ibv_poll_cq(rig.a.cq, 1, &wc) == 1 && ibv_poll_cq(rig.b.cq, 1, &wc) == 1);
	}
	rig_close();
}

/* The child leaves without closing anything. A failed check in it shows in its status. */
static _Noreturn void send_from_child(void)
{
	struct ibv_sge sge = sge_of(rig.out, 64);
	struct ibv_send_wr wr = send_to_b(&sge);

	if (move_to(rig.b.qp, IBV_QPS_ERR) != EACCES)
		_exit(1);
	close(rig.context->cmd_fd);
	rig_open(1);
	wr.wr.ud.ah = rig.ah;
	sge = sge_of(rig.out, 64);
	post(rig.a.qp, wr);
	state_of(rig.a.qp);
	_exit(0);
}

TEST(forked_children_open_their_own_contexts_and_leave_room_for_more)
{
	rig_open(1);
	for (int i = 0; i < MAX_PROCESSES + 2; i++) {
		pid_t child;
		int status;

		post_receive(sge_of(rig.in, SLOT_BYTES));
		child = fork();
		if (child == 0)
			send_from_child();
		CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
		CHECK(expect_wc(rig.b.cq, IBV_WC_SUCCESS).src_qp != rig.a.qp->qp_num);
	}
	expect_delivery();
	rig_close();
}

static _Noreturn void stop_in_child(int pipe_fd)
{
	rig_open(1);
	if (write(pipe_fd, &rig.b.qp->qp_num, sizeof(uint32_t)) > 0)
		raise(SIGSTOP);
	_exit(1);
}

TEST(stopped_receiver_does_not_stall_its_sender)
{
	const uint64_t lost = mlx5_counter(1, COUNTER_LOST);
	struct ibv_send_wr wr;
	struct ibv_sge sge;
	int ends[2], status;
	pid_t child;

	rig_open(1);
	sge = sge_of(rig.out, MAX_MTU);
	wr = send_to_b(&sge);
	CHECK_EQ(pipe(ends), 0);
	child = fork();
	if (child == 0)
		stop_in_child(ends[1]);
	CHECK(child > 0 && waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
	CHECK_EQ(read(ends[0], &wr.wr.ud.remote_qpn, sizeof(uint32_t)), sizeof(uint32_t));
	for (int i = 0; i < LINK_BYTES / MAX_MTU + 1; i++) {
		post(rig.a.qp, wr);
		state_of(rig.a.qp);
		expect_wc(rig.a.cq, IBV_WC_SUCCESS);
	}
	CHECK(kill(child, SIGKILL) == 0 && waitpid(child, &status, 0) == child);
	CHECK_GE(mlx5_counter(1, COUNTER_LOST), lost + 1);
	CHECK(close(ends[0]) == 0 && close(ends[1]) == 0);
	rig_close();
}
