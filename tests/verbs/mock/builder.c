/* libibverbs: the ibv_wr_*() calls, on top of the mock's ibv_post_send(). */
#include <errno.h>

#include "tests/verbs/mock/internal.h"

static struct mock_builder *builder_of(struct ibv_qp_ex *qp)
{
	return container_of(qp, struct mock_builder, qp);
}

static void start(struct ibv_qp_ex *qp)
{
	builder_of(qp)->count = 0;
	builder_of(qp)->is_open = true;
}

static void add_send(struct ibv_qp_ex *qp)
{
	struct mock_builder *builder = builder_of(qp);
	const uint32_t i = builder->count++;

	builder->chain[i] = (struct ibv_send_wr){ .wr_id = qp->wr_id,
						  .send_flags = qp->wr_flags,
						  .opcode = IBV_WR_SEND,
						  .sg_list = &builder->parts[i],
						  .num_sge = 1 };
	if (i)
		builder->chain[i - 1].next = &builder->chain[i];
}

static void set_address(struct ibv_qp_ex *qp, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	struct ibv_send_wr *wr = &builder_of(qp)->chain[builder_of(qp)->count - 1];

	wr->wr.ud.ah = ah;
	wr->wr.ud.remote_qpn = qpn;
	wr->wr.ud.remote_qkey = qkey;
}

static void set_part(struct ibv_qp_ex *qp, uint32_t key, uint64_t address, uint32_t length)
{
	builder_of(qp)->parts[builder_of(qp)->count - 1] = (struct ibv_sge){ address, length, key };
}

static int complete(struct ibv_qp_ex *qp)
{
	struct mock_builder *builder = builder_of(qp);
	struct ibv_send_wr *refused;

	builder->is_open = false;
	if (builder->count > mock_send_room(&qp->qp_base))
		return ENOMEM;
	if (mock_fails())
		return errno;
	mock.wr_calls++;
	return ibv_post_send(&qp->qp_base, builder->chain, &refused);
}

void mock_builder_init(struct mock_builder *builder)
{
	builder->qp.wr_start = start;
	builder->qp.wr_send = add_send;
	builder->qp.wr_set_ud_addr = set_address;
	builder->qp.wr_set_sge = set_part;
	builder->qp.wr_complete = complete;
}
