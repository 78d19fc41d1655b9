/* Paths and registrations. Neither may go while a send that names it is not yet retired. */
#include "tests/sim/hardware/nic.h"

int nic_create_path(struct device *device, const struct route *route, struct device_path *path)
{
	struct nic *nic = nic_on_helper(device);
	const struct machine *to = machine_at(nic->machine->kind, &route->address);
	const int refusal = nic->machine->path_error ? nic->machine->path_error : nic_refusal(nic);
	struct address_handle *handle;

	if (refusal)
		return refusal;
	TRACE(nic->machine, "make a path to [%d] QP %#x", to ? (int)to->index : -1,
	      route->address.qpn);
	handle = world_alloc(sizeof(*handle));
	*handle = (struct address_handle){
		.nic = nic,
		.address = route->address,
		.address_generation = nic->address_generation,
		.mac_generation = to ? to->mac_generation : 0,
	};
	*path = (struct device_path){
		.handle = handle,
		.qpn = route->address.qpn,
		.qkey = device->identity.qkey,
		.mtu = route->mtu ? MIN(route->mtu, device->caps.mtu) : device->caps.mtu,
	};
	nic->path_count++;
	nic->machine->counts.paths++;
	nic->machine->counts.paths_made++;
	return 0;
}

void nic_destroy_path(struct device *device, struct device_path *path)
{
	struct nic *nic = nic_on_helper(device);
	struct address_handle *handle = path->handle;

	CONTRACT(nic, handle && handle->nic == nic, "destroy_path() of another device's path");
	CONTRACT(nic, !handle->destroyed, "a path destroyed twice");
	CONTRACT(nic, handle->uses == 0, "a path destroyed while a send uses it");
	handle->destroyed = true;
	nic->path_count--;
	nic->machine->counts.paths--;
}

bool path_leads_somewhere(const struct address_handle *path)
{
	const struct machine *to = machine_at(path->nic->machine->kind, &path->address);

	return path->address_generation == path->nic->machine->address_generation &&
	       (!to || path->mac_generation == to->mac_generation);
}

int nic_register_memory(struct device *device, const void *address, size_t length, bool writable,
			struct device_region *region)
{
	struct nic *nic = nic_on_helper(device);
	const int refusal = nic_refusal(nic);
	struct region *handle;

	if (refusal)
		return refusal;
	CONTRACT(nic, nic->region_count < device->caps.max_regions, "too many regions");
	handle = world_alloc(sizeof(*handle));
	*handle = (struct region){
		.start = address,
		.length = length,
		.key = device->caps.pins_memory ? (uint32_t)random_bits() : 0,
		.writable = writable,
	};
	list_append(&nic->regions, &handle->node);
	nic->region_count++;
	*region = (struct device_region){ .handle = handle, .key = handle->key };
	return 0;
}

void nic_deregister_memory(struct device *device, const struct device_region *region)
{
	struct region *handle = region->handle;
	struct nic *nic = nic_on_helper(device);

	CONTRACT(nic, !handle->deregistered, "a region deregistered twice");
	/* After a shutdown, this is how lent memory is taken from a queue that will not let go. */
	CONTRACT(nic,
		 handle->uses == 0 || (nic->stage >= NIC_SHUT_DOWN &&
				       (!handle->writable || nic->machine->counts.undead_qps)),
		 "a region deregistered while a send uses it");
	CONTRACT(nic, !handle->writable || !nic->qp, "the arena deregistered under a live QP");
	handle->deregistered = true;
	list_remove(&handle->node);
	nic->region_count--;
}

struct region *nic_region(const struct nic *nic, uint32_t key, const void *data, size_t length)
{
	list_for_each(node, &nic->regions) {
		struct region *region = container_of(node, struct region, node);
		const uintptr_t offset = (uintptr_t)data - (uintptr_t)region->start;

		if (region->key == key && offset <= region->length &&
		    length <= region->length - offset)
			return region;
	}
	world_fail("machine %u used memory that its key does not cover", nic->machine->index);
}
