#include "tests/mlx5/tests/rig.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>

enum {
	PATIENCE_MS = 20000,
};

struct rig rig;

struct ibv_context *open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context;

	CHECK(devices);
	context = devices[0] ? ibv_open_device(devices[0]) : NULL;
	ibv_free_device_list(devices);
	if (context)
		CHECK_EQ(fcntl(context->async_fd, F_SETFL, O_NONBLOCK), 0);
	return context;
}

static void open_end(struct end *end, uint8_t port)
{
	end->cq = ibv_create_cq(rig.context, 4 * DEPTH, NULL, rig.channel, 0);
	CHECK(end->cq);
	end->qp = create_qp(end->cq, NULL);
	bring_up(end->qp, port, 0);
}

void rig_open(uint8_t port_of_b)
{
	struct ibv_ah_attr path = { .port_num = 1 };
	char earlier[1];

	/* A test that failed may have left these behind. */
	CHECK(mlx5_fault("return") && mlx5_fault("cure") && mlx5_fault("port-up"));
	mlx5_take_misuse(earlier, sizeof(earlier));

	rig = (struct rig){ .context = open_device() };
	CHECK(rig.context);
	rig.channel = ibv_create_comp_channel(rig.context);
	rig.pd = ibv_alloc_pd(rig.context);
	rig.out = mmap(NULL, MEMORY_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		       0);
	CHECK(rig.channel && rig.pd && rig.out != MAP_FAILED);
	rig.in = rig.out + SLOT_BYTES;
	for (size_t i = 0; i < SLOT_BYTES; i++)
		rig.out[i] = (uint8_t)(i % 251 + 1);
	rig.mr = ibv_reg_mr(rig.pd, rig.out, MEMORY_BYTES, IBV_ACCESS_LOCAL_WRITE);
	CHECK(rig.mr);
	open_end(&rig.a, 1);
	open_end(&rig.b, port_of_b);
	path.dlid = port_of(port_of_b).lid;
	if (path.dlid)
		rig_aim(path);
}

void rig_aim(struct ibv_ah_attr path)
{
	if (rig.ah)
		CHECK_EQ(ibv_destroy_ah(rig.ah), 0);
	rig.ah = ibv_create_ah(rig.pd, &path);
	CHECK(rig.ah);
}

void rig_close(void)
{
	char text[1];

	CHECK(ibv_destroy_qp(rig.a.qp) == 0 && ibv_destroy_qp(rig.b.qp) == 0);
	CHECK(ibv_destroy_cq(rig.a.cq) == 0 && ibv_destroy_cq(rig.b.cq) == 0);
	CHECK(!rig.ah || ibv_destroy_ah(rig.ah) == 0);
	CHECK(!rig.mr || ibv_dereg_mr(rig.mr) == 0);
	CHECK_EQ(ibv_dealloc_pd(rig.pd), 0);
	CHECK_EQ(ibv_destroy_comp_channel(rig.channel), 0);
	CHECK_EQ(ibv_close_device(rig.context), 0);
	CHECK_EQ(munmap(rig.out, MEMORY_BYTES), 0);
	CHECK_EQ(mlx5_take_misuse(text, sizeof(text)), 0);
}

struct ibv_qp *create_qp(struct ibv_cq *cq, struct ibv_srq *srq)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.srq = srq,
		.qp_type = IBV_QPT_UD,
		.cap = { .max_send_wr = DEPTH,
			 .max_recv_wr = DEPTH,
			 .max_send_sge = 2,
			 .max_recv_sge = 2,
			 .max_inline_data = 300 },
	};
	struct ibv_qp *qp = ibv_create_qp(rig.pd, &attr);

	CHECK(qp);
	return qp;
}

int move_to(struct ibv_qp *qp, enum ibv_qp_state state)
{
	return ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = state }, IBV_QP_STATE);
}

void bring_up(struct ibv_qp *qp, uint8_t port, uint16_t pkey_index)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT, .port_num = port, .pkey_index = pkey_index, .qkey = QKEY
	};

	CHECK_EQ(ibv_modify_qp(qp, &attr,
			       IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY),
		 0);
	CHECK_EQ(move_to(qp, IBV_QPS_RTR), 0);
	attr.qp_state = IBV_QPS_RTS;
	CHECK_EQ(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN), 0);
}

void restart(struct ibv_qp *qp, uint8_t port, uint16_t pkey_index)
{
	CHECK_EQ(move_to(qp, IBV_QPS_RESET), 0);
	bring_up(qp, port, pkey_index);
}

enum ibv_qp_state state_of(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	CHECK_EQ(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init), 0);
	return attr.qp_state;
}

struct ibv_port_attr port_of(uint8_t port)
{
	struct ibv_port_attr attr;

	CHECK_EQ(ibv_query_port(rig.context, port, &attr), 0);
	return attr;
}

struct ibv_sge sge_of(const uint8_t *bytes, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)bytes, length, rig.mr->lkey };
}

struct ibv_send_wr send_to_b(struct ibv_sge *sge)
{
	return (struct ibv_send_wr){ .sg_list = sge,
				     .num_sge = 1,
				     .opcode = IBV_WR_SEND,
				     .send_flags = IBV_SEND_SIGNALED,
				     .wr.ud = { rig.ah, rig.b.qp->qp_num, QKEY } };
}

void post(struct ibv_qp *qp, struct ibv_send_wr wr)
{
	struct ibv_send_wr *bad;

	CHECK_EQ(ibv_post_send(qp, &wr, &bad), 0);
}

void post_send(struct ibv_sge sge)
{
	post(rig.a.qp, send_to_b(&sge));
}

void post_receive(struct ibv_sge sge)
{
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	CHECK_EQ(ibv_post_recv(rig.b.qp, &wr, &bad), 0);
}

struct ibv_wc expect_wc(struct ibv_cq *cq, enum ibv_wc_status status)
{
	const uint64_t deadline_ns = fabric_now_ns() + PATIENCE_MS * NS_PER_MS;
	struct ibv_wc wc;
	int count;

	do
		count = ibv_poll_cq(cq, 1, &wc);
	while (count == 0 && fabric_now_ns() < deadline_ns);
	CHECK_EQ(count, 1);
	CHECK_EQ(wc.status, status);
	return wc;
}

void expect_no_wc(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	state_of(rig.a.qp);
	CHECK_EQ(ibv_poll_cq(cq, 1, &wc), 0);
}

bool is_readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, timeout_ms) == 1;
}

struct ibv_async_event expect_event(enum ibv_event_type type)
{
	struct ibv_async_event event;

	CHECK(is_readable(rig.context->async_fd, PATIENCE_MS));
	CHECK_EQ(ibv_get_async_event(rig.context, &event), 0);
	ibv_ack_async_event(&event);
	CHECK_EQ(event.event_type, type);
	return event;
}

void expect_misuse(const char *part)
{
	char text[1024];

	CHECK_EQ(mlx5_take_misuse(text, sizeof(text)), 1);
	CHECK_CONTAINS(text, part);
}

struct ibv_wc expect_delivery(void)
{
	struct ibv_wc wc;

	memset(rig.in, 0, SLOT_BYTES);
	post_receive(sge_of(rig.in, SLOT_BYTES));
	post_send(sge_of(rig.out, 64));
	expect_wc(rig.a.cq, IBV_WC_SUCCESS);
	wc = expect_wc(rig.b.cq, IBV_WC_SUCCESS);
	CHECK_EQ(wc.byte_len, GRH + 64);
	CHECK_EQ(memcmp(rig.in + GRH, rig.out, 64), 0);
	return wc;
}

void expect_loss(uint32_t port, enum counter counter)
{
	const uint64_t before = mlx5_counter(port, counter);

	post_send(sge_of(rig.out, 64));
	expect_wc(rig.a.cq, IBV_WC_SUCCESS);
	expect_no_wc(rig.b.cq);
	CHECK_EQ(mlx5_counter(port, counter), before + 1);
}
