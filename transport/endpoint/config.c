#include "transport/endpoint/config.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "transport/support/error.h"
#include "transport/support/sized.h"

#define KNOWN_FLAGS                                                                                \
	(UDG_RAW | UDG_COALESCE | UDG_NO_RECOVERY | UDG_NO_SRQ | UDG_NO_INLINE | UDG_NO_OFFLOAD |  \
	 UDG_USE_GID_INDEX | UDG_USE_PKEY_INDEX)

#define HOUR_MS 3600000u
#define POOL_MIN (64 * KIB)
#define POOL_MAX (2048 * MIB)

/* A number in struct udg_config. Zero is always allowed, and becomes `preset`. */
struct number {
	const char *name;
	size_t offset;
	size_t width;
	uint64_t min;
	uint64_t max;
	uint64_t preset;
};

#define NUMBER(field, min, max, preset)                                                            \
	{                                                                                          \
#field, offsetof(struct udg_config, field),                                        \
			sizeof(((struct udg_config *)0)->field), min, max, preset                  \
	}

static const struct number numbers[] = {
	NUMBER(backend, 0, UDG_BACKEND_UDP, 0),
	NUMBER(device_port, 1, 255, 0),
	NUMBER(gid_index, 0, 255, 0),
	NUMBER(pkey_index, 0, 65535, 0),
	NUMBER(pkey, 1, 65535, 0),
	NUMBER(service_level, 0, 15, 0),
	NUMBER(traffic_class, 0, 255, 0),
	NUMBER(mtu, DEVICE_MTU_MIN, DEVICE_MTU_MAX, 0),
	NUMBER(tx_depth, 4, 65536, 128),
	NUMBER(rx_depth, 4, 65536, 512),
	NUMBER(inline_size, 1, DEVICE_MTU_MAX, 128),
	NUMBER(signal_interval, 1, 65536, 32),
	NUMBER(post_batch, 1, 65536, 0),
	NUMBER(poll_budget, 1, 1u << 20, 1024),
	NUMBER(spin_us, 1, 10000000, 0),
	NUMBER(max_held, 1, 65536, 32),
	NUMBER(stall_timeout_ms, 1, HOUR_MS, 250),
	NUMBER(max_backoff_ms, 1, HOUR_MS, 2000),
	NUMBER(peer_timeout_ms, 1, HOUR_MS, 3000),
	NUMBER(resolve_timeout_ms, 1, HOUR_MS, 5000),
	NUMBER(linger_ms, 1, HOUR_MS, 25),
	NUMBER(max_peers, 1, 1u << 24, 16384),
	NUMBER(max_message_size, 1, UDG_MESSAGE_MAX, MIB),
	NUMBER(zero_copy_min, 1, UDG_MESSAGE_MAX, 1024),
	NUMBER(registration_count, 1, 1u << 24, 1024),
	NUMBER(registration_bytes, 1, UINT64_MAX, 1024 * MIB),
	NUMBER(send_pool_bytes, POOL_MIN, POOL_MAX, 0),
	NUMBER(receive_pool_bytes, POOL_MIN, POOL_MAX, 0),
};

static int load_number(struct udg_config *config, const struct number *number,
		       struct udg_error *error)
{
	void *field = (uint8_t *)config + number->offset;
	const bool is_wide = number->width == sizeof(uint64_t);
	const uint64_t value = is_wide ? *(const uint64_t *)field : *(const uint32_t *)field;

	if (value && (value < number->min || value > number->max))
		return error_set(error, -EINVAL,
				 "%s is %" PRIu64 "; it must be from %" PRIu64 " to %" PRIu64
				 ", or zero for the default",
				 number->name, value, number->min, number->max);
	if (!value && is_wide)
		*(uint64_t *)field = number->preset;
	else if (!value)
		*(uint32_t *)field = (uint32_t)number->preset;
	return 0;
}

/* What is wrong with a combination of settings, or NULL. */
static const char *find_conflict(const struct udg_config *config)
{
	const bool is_raw = config->flags & UDG_RAW;

	if (config->flags & ~(uint32_t)KNOWN_FLAGS || config->reserved[0] || config->reserved[1])
		return "a flag or a reserved field is set that this release does not know; clear "
		       "it";
	if (config->on_receive && config->on_receive_burst)
		return "on_receive and on_receive_burst are both set; keep one";
	if (is_raw && config->flags & UDG_COALESCE)
		return "a raw endpoint has no header, so it cannot coalesce; clear one of the two "
		       "flags";
	if (!is_raw && config->qkey)
		return "qkey is only for raw endpoints; set UDG_RAW, or leave it zero";
	if (config->gid_index && !(config->flags & UDG_USE_GID_INDEX))
		return "gid_index is set without UDG_USE_GID_INDEX; set the flag too";
	if (config->pkey_index && !(config->flags & UDG_USE_PKEY_INDEX))
		return "pkey_index is set without UDG_USE_PKEY_INDEX; set the flag too";
	if (config->device && strlen(config->device) >= UDG_DEVICE_NAME_MAX)
		return "the device name is too long to be one; `ibv_devices` lists them";
	if (config->device && config->device[0] && config->backend == UDG_BACKEND_UDP)
		return "a device is named, but the udp back end has none; use verbs, or name no "
		       "device";
	return NULL;
}

static int load_bind(struct device_config *device, const char *bind, struct udg_error *error)
{
	struct host_port name;
	int result = host_port_parse(bind ? bind : "", &name, error);

	if (result < 0)
		return result;
	device->port = name.port;
	if (name.host[0] && (result = netaddr_lookup(&name, AF_UNSPEC, &device->bind, error)) < 0)
		return result;
	if (netaddr_is_multicast(&device->bind))
		return error_set(error, -EINVAL,
				 "cannot bind %s, which is a multicast group; bind one of this "
				 "machine's addresses, and join the group",
				 name.host);
	return 0;
}

int settings_load(struct settings *settings, const struct udg_config *given, struct clock clock,
		  struct udg_error *error)
{
	struct udg_config *config = &settings->config;
	const char *conflict;
	int result = 0;

	*settings = (struct settings){ 0 };
	if (given && (result = sized_read(config, sizeof(*config), given, "udg_config", error)) < 0)
		return result;
	conflict = find_conflict(config);
	if (conflict)
		return error_set(error, -EINVAL, "%s", conflict);

	settings->arena = (struct arena_request){ .tx_depth_fixed = config->tx_depth,
						  .rx_depth_fixed = config->rx_depth,
						  .max_held_fixed = config->max_held };
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if ((result = load_number(config, &numbers[i], error)) < 0)
			return result;
	settings->arena.tx_depth = config->tx_depth;
	settings->arena.rx_depth = config->rx_depth;
	settings->arena.max_held = config->max_held;
	if (!config->send_pool_bytes)
		config->send_pool_bytes = MAX(16 * MIB, 4 * (size_t)config->max_message_size);
	if (!config->receive_pool_bytes)
		config->receive_pool_bytes = MAX(32 * MIB, 8 * (size_t)config->max_message_size);
	if (config->flags & UDG_NO_INLINE)
		config->inline_size = 0;

	settings->device = (struct device_config){
		.backend = config->backend,
		.flags = config->flags,
		.device_port = config->device_port,
		.gid_index = config->gid_index,
		.pkey_index = config->pkey_index,
		.pkey = config->pkey,
		.qkey = config->qkey,
		.service_level = config->service_level,
		.traffic_class = config->traffic_class,
		.mtu = config->mtu,
		.clock = clock,
	};
	if (config->device)
		memcpy(settings->device.name, config->device, strlen(config->device) + 1);
	return load_bind(&settings->device, config->bind, error);
}
