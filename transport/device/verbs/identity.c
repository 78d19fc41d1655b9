#include "transport/device/verbs/identity.h"

#include "transport/device/verbs/command.h"
#include "transport/device/verbs/survey.h"

int verbs_aim_self_path(struct verbs_state *verbs, const struct verbs_port *port)
{
	const struct route route = { .address = verbs_port_address(port, 0) };
	struct device_path path;
	int result;

	atomic_store(&verbs->origin.gid_index, port->gid.gid_index);
	result = verbs_path_create(&verbs->origin, &route, &path);
	if (result < 0)
		return result;
	/* At most one probe is outstanding, so only the latest probe's handle can be in use. */
	if (verbs->self.handle && verbs->self.handle == verbs->sender.last_probe_handle) {
		verbs_path_destroy(&verbs->former_self);
		verbs->former_self.handle = verbs->self.handle;
	} else {
		verbs_path_destroy(&verbs->self);
	}
	verbs->self.handle = path.handle;
	return 0;
}

static enum fabric_type fabric_of(const struct verbs_port *port)
{
	if (!port->is_roce)
		return FABRIC_TYPE_INFINIBAND;
	return port->gid.gid_type == IBV_GID_TYPE_ROCE_V2 ? FABRIC_TYPE_ROCE_V2
							  : FABRIC_TYPE_ROCE_V1;
}

void verbs_publish_identity(struct verbs_state *verbs)
{
	struct device_identity *identity = &verbs->device.identity;
	const uint32_t qpn = verbs->queues.qp ? verbs->queues.qp->qp_num : 0;

	identity->address = verbs_port_address(&verbs->port, qpn);
	identity->gid_index = verbs->port.gid.gid_index;
	identity->pkey_index = verbs->port.pkey_index;
	identity->pkey = verbs->port.pkey;
	identity->fabric = fabric_of(&verbs->port);
	identity->is_direct = verbs->queues.is_direct;
	identity->needs_grh = verbs->port.needs_grh;
	identity->interface =
		verbs->port.is_roce ? verbs->port.gid.ndev_ifindex : verbs->port.interface;
	verbs->self.qpn = qpn;
	if (verbs->cm)
		cm_set_qpn(verbs->cm, qpn);
}

static int run_refresh(struct verbs_state *verbs)
{
	struct verbs_port *port = &verbs->command.refresh.port;
	enum refresh_result *change = &verbs->command.refresh.change;
	int result = verbs_port_refresh(port);

	/* Old paths stop working when an address goes, even if it returns at the same index. */
	if (result == -EADDRNOTAVAIL)
		*change = MAX(*change, REFRESH_NEW_PATHS);
	if (*change != REFRESH_UNCHANGED &&
	    verbs_address_has_moved(&verbs->device.identity.bound, port))
		return -ENODEV;
	if (result < 0)
		return result;
	*change = MAX(*change, (enum refresh_result)result);
	if (*change == REFRESH_UNCHANGED)
		return 0;
	result = verbs_aim_self_path(verbs, port);
	return result == 0 || result == -ENODEV ? result : -EADDRNOTAVAIL;
}

int verbs_refresh(struct device *device)
{
	struct verbs_state *verbs = verbs_of(device);
	enum refresh_result *unreported = &verbs->recovery.unreported;
	enum refresh_result *change = &verbs->command.refresh.change;
	int result;

	if (!verbs_command_is_back(verbs, run_refresh)) {
		if (verbs->events.is_gone)
			return -ENODEV;
		verbs->command.refresh.port = verbs->port;
		/* A change that an event announces from now on is left for the next refresh. */
		*change = *unreported;
		*unreported = REFRESH_UNCHANGED;
		return verbs_command_ask(verbs, run_refresh, COMMAND_BESIDE_TRAFFIC);
	}
	result = verbs_command_collect(verbs);
	verbs->port = verbs->command.refresh.port;
	verbs_publish_identity(verbs);
	if (result < 0) {
		*unreported = MAX(*unreported, *change);
		return result;
	}
	if (*change != REFRESH_UNCHANGED && verbs->cm)
		cm_listen_again(verbs->cm);
	return (int)*change;
}
