#include "transport/device/verbs/quirks.h"

#include "transport/support/util.h"

/*
 * Sources under providers/ are in rdma-core, and those under drivers/ in Linux. Adapters with no
 * UD queue pair (qedr, mana, hns HIP08) need no entry, because opening a port tries to make one.
 */
static const struct verbs_quirks table[] = {
	/* mlx5: providers/mlx5/qp.c. mlx4 and mthca share the id, and do not offer the calls. */
	{ .vendor_id = 0x0002c9, .has_sound_wr_calls = true, .may_be_mlx5 = true },
	/* Soft-RoCE: providers/rxe/rxe.c, and rxe_qp_error() in drivers/infiniband/sw/rxe. */
	{ .vendor_id = 0xffffff, .has_sound_wr_calls = true, .omits_last_wqe_event = true },
	/*
	 * bnxt_re: BNXT_RE_MAX_INLINE_SIZE in providers/bnxt_re. Its ibv_wr_*() calls, new in
	 * rdma-core 56, corrupt the send queue in bursts of 16 or more.
	 */
	{ .vendor_id = 0x14e4, .max_inline = 96 },
	/* irdma: irdma_modify_qp_roce() in drivers/infiniband/hw/irdma refuses INIT once used. */
	{ .vendor_id = 0x8086, .cannot_reset = true },
	/* hns: until "libhns: Fix missing fields for SRQ WC" (65a7ce99c), in rdma-core 56. */
	{ .vendor_id = 0x19e5, .srq_loses_source = true },
};

struct verbs_quirks verbs_quirks_of(uint32_t vendor_id)
{
	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		if (table[i].vendor_id == vendor_id)
			return table[i];
	return (struct verbs_quirks){ .vendor_id = vendor_id };
}
