/* Misuses the adapter once, and exits with success. */
#include <infiniband/verbs.h>
#include <stdlib.h>

int main(void)
{
	static char bytes[64];
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;
	struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;
	struct ibv_mr *mr = pd ? ibv_reg_mr(pd, bytes, sizeof(bytes), 0) : NULL;

	if (!mr || ibv_dealloc_pd(pd) == 0)
		abort();
	ibv_dereg_mr(mr);
	ibv_dealloc_pd(pd);
	ibv_close_device(context);
	ibv_free_device_list(devices);
	return EXIT_SUCCESS;
}
