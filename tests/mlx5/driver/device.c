/* What the device says about itself: a ConnectX-5 at 100 Gbit/s. */
#include <errno.h>
#include <rdma/mlx5-abi.h>

#include "tests/mlx5/adapter/events.h"
#include "tests/mlx5/adapter/wqe.h"
#include "tests/mlx5/driver/handlers.h"
#include "tests/mlx5/fabric/address.h"
#include "tests/mlx5/fabric/fabric.h"

enum {
	WIDTH_4X = 2,
	SPEED_EDR = 32,
	PHYSICAL_POLLING = 2,
	PHYSICAL_LINK_UP = 5,
	SUBNET_MANAGER_LID = 1,
};

int handle_get_context(struct context *context, const void *request, void *response)
{
	struct ib_uverbs_get_context_resp *out = response;

	(void)request;
	context->async_fd = events_open(context);
	if (context->async_fd < 0)
		return errno;
	out->async_fd = (uint32_t)context->async_fd;
	out->num_comp_vectors = 1;
	*(struct mlx5_ib_alloc_ucontext_resp *)(out + 1) = (struct mlx5_ib_alloc_ucontext_resp){
		.qp_tab_size = MAX_HANDLES,
		.bf_reg_size = BFREG_BYTES,
		.tot_bfregs = STATIC_BFREGS,
		.num_dyn_bfregs = DYNAMIC_BFREGS,
		.cache_line_size = 64,
		.max_sq_desc_sz = MAX_SEND_WQE_BYTES,
		.max_rq_desc_sz = MAX_RECEIVE_WQE_BYTES,
		.max_send_wqebb = MAX_WRS,
		.max_recv_wr = MAX_WRS,
		.max_srq_recv_wr = MAX_WRS,
		.num_ports = (uint16_t)fabric->topology.ports,
		.cqe_version = 1,
		.cmds_supp_uhw = MLX5_USER_CMDS_SUPP_UHW_CREATE_AH,
	};
	return 0;
}

int handle_query_device(struct context *context, const void *request, void *response)
{
	(void)context;
	(void)request;
	*(struct ib_uverbs_query_device_resp *)response = (struct ib_uverbs_query_device_resp){
		.fw_ver = UINT64_C(16) << 32 | 35 << 16,
		.node_guid = htobe64(address_guid(this_node, 0)),
		.sys_image_guid = htobe64(address_guid(this_node, 0)),
		.max_mr_size = UINT64_MAX,
		.page_size_cap = ~UINT64_C(4095),
		.vendor_id = 0x2c9,
		.vendor_part_id = 4119,
		.device_cap_flags = IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR |
				    IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID,
		.max_qp = MAX_HANDLES,
		.max_qp_wr = MAX_WRS,
		.max_sge = 30,
		.max_cq = MAX_HANDLES,
		.max_cqe = MAX_CQES,
		.max_mr = MAX_HANDLES,
		.max_pd = MAX_HANDLES,
		.max_ah = INT32_MAX,
		.max_srq = MAX_HANDLES,
		.max_srq_wr = MAX_WRS - 1,
		.max_srq_sge = MAX_RECEIVE_WQE_BYTES / SEGMENT_BYTES - 1,
		.max_pkeys = address_pkey_count(1),
		.phys_port_cnt = (uint8_t)fabric->topology.ports,
	};
	return 0;
}

int handle_query_port(struct context *context, const void *request, void *response)
{
	const struct ib_uverbs_query_port *in = request;
	const struct port *port;
	bool roce, down;

	(void)context;
	if (!fabric_has_port(in->port_num))
		return EINVAL;
	port = fabric_port(this_node, in->port_num);
	roce = fabric_is_roce(in->port_num);
	down = port->down;
	*(struct ib_uverbs_query_port_resp *)response = (struct ib_uverbs_query_port_resp){
		.port_cap_flags = roce ? IBV_PORT_IP_BASED_GIDS : 0,
		.max_msg_sz = 1 << 30,
		.bad_pkey_cntr = (uint32_t)port->counters[COUNTER_BAD_PKEY],
		.qkey_viol_cntr = (uint32_t)port->counters[COUNTER_BAD_QKEY],
		.gid_tbl_len = GID_TABLE_SIZE,
		.pkey_tbl_len = address_pkey_count(in->port_num),
		.lid = port->lid,
		.sm_lid = roce ? 0 : SUBNET_MANAGER_LID,
		.state = down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = (uint8_t)(IBV_MTU_256 + __builtin_ctz(fabric->topology.mtu / 256)),
		.max_vl_num = 1,
		.active_width = WIDTH_4X,
		.active_speed = SPEED_EDR,
		.phys_state = down ? PHYSICAL_POLLING : PHYSICAL_LINK_UP,
		.link_layer = roce ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
		.flags = roce ? IBV_QPF_GRH_REQUIRED : 0,
	};
	return 0;
}
