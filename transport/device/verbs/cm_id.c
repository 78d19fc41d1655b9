#include "transport/device/verbs/cm_id.h"

#include "transport/device/verbs/result.h"

int cm_channel_open(struct rdma_event_channel **channel)
{
	int result;

	*channel = rdma_create_event_channel();
	result = *channel ? verbs_never_block((*channel)->fd) : verbs_errno();
	if (result == 0)
		return 0;
	if (*channel)
		rdma_destroy_event_channel(*channel);
	*channel = NULL;
	return result;
}

int cm_id_bind(struct rdma_event_channel *channel, const union netaddr *address,
	       struct rdma_cm_id **id)
{
	union netaddr copy = *address;
	struct rdma_cm_id *created;
	int result = verbs_result(rdma_create_id(channel, &created, NULL, RDMA_PS_UDP));

	if (result < 0)
		return result;
	result = verbs_result(rdma_bind_addr(created, &copy.any));
	if (result < 0) {
		rdma_destroy_id(created);
		/* It is the address that has no device, whatever has become of ours. */
		return result == -ENODEV ? -EADDRNOTAVAIL : result;
	}
	*id = created;
	return 0;
}

void cm_id_destroy(struct rdma_cm_id **id)
{
	if (*id)
		rdma_destroy_id(*id);
	*id = NULL;
}
