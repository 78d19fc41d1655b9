/* Creates protection domains, memory regions and address handles. */
#include <errno.h>
#include <rdma/mlx5-abi.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/mlx5/driver/handlers.h"
#include "tests/mlx5/fabric/route.h"

int handle_alloc_pd(struct context *context, const void *request, void *response)
{
	const struct object *pd = object_create(OBJECT_PD, context, sizeof(*pd));
	struct ib_uverbs_alloc_pd_resp *out = response;

	(void)request;
	if (!pd)
		return ENOMEM;
	out->pd_handle = pd->handle;
	((struct mlx5_ib_alloc_pd_resp *)(out + 1))->pdn = pd->handle;
	return 0;
}

/* Faults the pages in, as pinning does. Before Linux 5.14 it only checks that they are mapped. */
static bool pin(uint64_t address, uint64_t length, bool writable)
{
	const uint64_t offset = address % (uint64_t)getpagesize();
	const int advice = writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
	void *start = (void *)(uintptr_t)(address - offset);

	return madvise(start, offset + length,
		       madvise(start, 0, advice) == 0 ? advice : MADV_NORMAL) == 0;
}

int handle_reg_mr(struct context *context, const void *request, void *response)
{
	static uint8_t generation; /* keeps an old lkey from matching a reused handle */
	const struct ib_uverbs_reg_mr *in = request;
	struct object *pd = object_find(OBJECT_PD, context, in->pd_handle);
	const bool writable = in->access_flags & IBV_ACCESS_LOCAL_WRITE;
	struct mr *mr;

	if (!pd || !in->length || in->start + in->length < in->start ||
	    (in->start - in->hca_va) % (unsigned)getpagesize() ||
	    (!writable && in->access_flags & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)))
		return EINVAL;
	if (in->access_flags & IBV_ACCESS_ON_DEMAND)
		return EOPNOTSUPP;
	if (!pin(in->start, in->length, writable))
		return EFAULT;
	mr = object_create(OBJECT_MR, context, sizeof(*mr));
	if (!mr)
		return ENOMEM;
	object_use(&mr->object, pd);
	mr->pd = pd;
	mr->lkey = mr->object.handle << 8 | generation++;
	mr->writable = writable;
	mr->start = in->start;
	mr->iova = in->hca_va;
	mr->length = in->length;
	*(struct ib_uverbs_reg_mr_resp *)response = (struct ib_uverbs_reg_mr_resp){
		.mr_handle = mr->object.handle, .lkey = mr->lkey, .rkey = mr->lkey
	};
	return 0;
}

/* The provider asks only on RoCE, where it needs the destination's MAC. */
int handle_create_ah(struct context *context, const void *request, void *response)
{
	const struct ib_uverbs_create_ah *in = request;
	const struct ib_uverbs_global_route *grh = &in->attr.grh;
	struct ib_uverbs_create_ah_resp *out = response;
	struct mlx5_ib_create_ah_resp *provider = (void *)(out + 1);
	struct object *pd = object_find(OBJECT_PD, context, in->pd_handle), *ah;
	uint8_t sgid[GID_BYTES];

	if (!pd || !fabric_has_port(in->attr.port_num) ||
	    address_gid(this_node, in->attr.port_num, grh->sgid_index, sgid) == GID_EMPTY ||
	    address_is_ipv4(sgid) != address_is_ipv4(grh->dgid))
		return EINVAL;
	if (!route_resolve(in->attr.port_num, grh->dgid, provider->dmac))
		return ETIMEDOUT;
	ah = object_create(OBJECT_AH, context, sizeof(*ah));
	if (!ah)
		return ENOMEM;
	object_use(ah, pd);
	out->ah_handle = ah->handle;
	return 0;
}
