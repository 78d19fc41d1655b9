#include "transport/endpoint/attach.h"

#include <string.h>

#include "transport/endpoint/endpoint.h"

struct domain_order attach_order(const struct udg_endpoint *endpoint)
{
	return (struct domain_order){
		.device = endpoint->settings.device,
		.arena = endpoint->settings.arena,
		.open = endpoint->host.open_device,
		.faults = endpoint->faults,
		.worker = endpoint->context.worker,
	};
}

int attach_open_domain(const struct domain_order *order, struct domain **domain,
		       struct udg_error *error)
{
	struct device *device;
	const int result = order->faults ? fault_device_open(order->faults, order->open,
							     &order->device, &device, error)
					 : order->open(&order->device, &device, error);

	return result < 0 ? result
			  : domain_create(device, &order->arena, order->worker, domain, error);
}

void attach_discard_domain(struct domain *domain)
{
	domain->device->ops->shutdown(domain->device);
	domain_put(domain);
}

static int watch_descriptors(struct udg_endpoint *endpoint, int wake_fd, int event_fd)
{
	int result;

	if (!endpoint->poller)
		return 0;
	result = poller_watch(endpoint->poller, POLLER_SOURCE_WAKE, wake_fd);
	return result < 0 ? result : poller_watch(endpoint->poller, POLLER_SOURCE_EVENTS, event_fd);
}

/* A reopen has to give the endpoint back as it was: the same device, address and sizes. */
static void fix_settings(struct settings *settings, const struct domain *domain)
{
	const struct device_identity *identity = &domain->device->identity;

	settings->device.backend = identity->backend;
	settings->device.port = netaddr_port(&identity->bound);
	settings->device.mtu = domain->device->caps.mtu;
	if (!netaddr_is_wildcard(&identity->bound))
		settings->device.bind = identity->bound;
	settings->arena = (struct arena_request){ .tx_depth = domain->arena.tx_depth,
						  .rx_depth = domain->arena.rx_depth,
						  .max_held = domain->arena.max_held,
						  .tx_depth_fixed = true,
						  .rx_depth_fixed = true,
						  .max_held_fixed = true };
}

int attach_domain(struct udg_endpoint *endpoint, struct domain *domain, struct udg_error *error)
{
	struct device *device = domain->device;
	const struct queue_config queues = {
		.tx_depth = domain->arena.tx_depth,
		.rx_depth = domain->arena.rx_depth,
		.inline_size = endpoint->settings.config.inline_size,
		.arena = domain->arena.region,
		.rx_pool = &domain->arena.rx_pool,
		.log = &endpoint->context.log,
	};
	int result = device->ops->start(device, &queues, error);

	if (result < 0) {
		attach_discard_domain(domain);
		return result;
	}
	endpoint->context.domain = domain;
	result = watch_descriptors(endpoint, device->wake_fd, device->event_fd);
	if (result < 0) {
		attach_release(endpoint);
		return error_set(error, result, "cannot watch the device: %s", error_text(result));
	}
	if (domain->arena.warning.message[0])
		log_warn(&endpoint->context.log, LOG_MEMORY, "%s", domain->arena.warning.message);
	fix_settings(&endpoint->settings, domain);
	return 0;
}

void attach_release(struct udg_endpoint *endpoint)
{
	struct domain *domain = endpoint->context.domain;

	(void)watch_descriptors(endpoint, -1, -1);
	endpoint->context.domain = NULL;
	holds_keep_domain(&endpoint->holds, domain);
	attach_discard_domain(domain);
}

void attach_describe(struct udg_endpoint *endpoint)
{
	const struct udg_config *config = &endpoint->settings.config;
	const struct domain *domain = endpoint->context.domain;
	const struct device *device = domain->device;
	const struct device_identity *identity = &device->identity;
	const uint32_t max_message_size = endpoint->peers.config.max_message_size;
	struct udg_info *info = &endpoint->info;

	*info = (struct udg_info){
		.backend = identity->backend,
		.port = netaddr_port(&identity->bound),
		.device_port = identity->device_port,
		.gid_index = identity->gid_index,
		.pkey_index = identity->pkey_index,
		.mtu = device->caps.mtu,
		.max_datagram_size =
			MIN(device->caps.mtu - endpoint->peers.header_size, max_message_size),
		.max_message_size = max_message_size,
		.tx_depth = endpoint->ring.depth,
		.rx_depth = device->limits.rx_depth,
		.inline_size = device->limits.inline_size,
		.signal_interval = endpoint->ring.max_signal_interval,
		.post_batch = endpoint->ring.post_batch,
		.max_held = endpoint->holds.limit,
		.max_peers = config->max_peers,
		.stall_timeout_ms = config->stall_timeout_ms,
		.shared_receive_queue = device->limits.shared_receive_queue,
		.faults_enabled = endpoint->faults != NULL,
		.locked_bytes = device->caps.pins_memory ? domain->arena.length : 0,
	};
	memcpy(info->device, identity->name, sizeof(info->device));
	memcpy(info->address, netaddr_text(&identity->bound).text, sizeof(info->address));

	endpoint->raw_address = (struct udg_raw_address){ .qpn = identity->address.qpn,
							  .lid = identity->address.lid,
							  .qkey = identity->qkey };
	memcpy(endpoint->raw_address.gid, identity->address.gid, sizeof(identity->address.gid));
}
