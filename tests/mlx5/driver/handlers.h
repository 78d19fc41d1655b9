/*
 * The kernel's side of each verbs command. A handler runs under the engine's lock, and returns 0
 * or an errno. Its response starts zeroed. The provider's own data follows the core's in both.
 */
#ifndef UDGRAM_TESTS_MLX5_DRIVER_HANDLERS_H
#define UDGRAM_TESTS_MLX5_DRIVER_HANDLERS_H

#include "tests/mlx5/adapter/objects.h"

enum {
	MAX_WRS = 32768,
	MAX_CQES = (1 << 22) - 1,
};

typedef int handler(struct context *context, const void *request, void *response);

/* device.c */
handler handle_get_context, handle_query_device, handle_query_port;

/* resources.c */
handler handle_alloc_pd, handle_reg_mr, handle_create_ah;

/* queues.c */
handler handle_create_channel, handle_create_cq, handle_create_srq, handle_modify_srq,
	handle_query_srq, handle_create_qp, handle_modify_qp, handle_query_qp;

/* destroy.c */
handler handle_dealloc_pd, handle_dereg_mr, handle_destroy_ah, handle_destroy_cq,
	handle_destroy_srq, handle_destroy_qp;

#endif
