#include "tools/udperf/cli/config.h"

#include "tools/udperf/support/console.h"

/* perftest's -I counts the message alone; the library counts its header too. */
#define HEADER_BYTES 24
#define DEFAULT_STALL_TIMEOUT (250 * MILLISECOND)

static uint32_t config_flags(const struct options *options)
{
	return (options->coalesce ? UDG_COALESCE : 0U) |
	       (options->no_recovery ? UDG_NO_RECOVERY : 0U) | (options->no_srq ? UDG_NO_SRQ : 0U) |
	       (options->no_offload ? UDG_NO_OFFLOAD : 0U);
}

struct udg_config config_from_options(const struct options *options)
{
	struct udg_config config = {
		.size = sizeof(config),
		.flags = config_flags(options),
		.on_log = console_log,
		.log = options->log,
		.fault = options->fault,
		.fault_seed = options->seed,
		.device = options->device,
		.backend = (enum udg_backend)options->backend,
		.device_port = (uint32_t)options->device_port,
		.service_level = (uint32_t)options->service_level,
		.traffic_class = (uint32_t)options->traffic_class,
		.mtu = (uint32_t)options->mtu,
		.tx_depth = (uint32_t)options->tx_depth,
		.rx_depth = (uint32_t)options->rx_depth,
		.signal_interval = (uint32_t)options->cq_moderation,
		.post_batch = (uint32_t)options->post_list,
		.spin_us = (uint32_t)(options->spin_ns / MICROSECOND),
		.stall_timeout_ms = (uint32_t)(options->stall_timeout_ns / MILLISECOND),
		/* --zero-copy means it at every size. */
		.zero_copy_min = options->zero_copy ? 1 : 0,
	};

	if (options->gid_index != UNSET) {
		config.flags |= UDG_USE_GID_INDEX;
		config.gid_index = (uint32_t)options->gid_index;
	}
	if (options->pkey_index != UNSET) {
		config.flags |= UDG_USE_PKEY_INDEX;
		config.pkey_index = (uint32_t)options->pkey_index;
	}
	if (options->inline_size == 0)
		config.flags |= UDG_NO_INLINE;
	else if (options->inline_size != UNSET)
		config.inline_size = (uint32_t)options->inline_size + HEADER_BYTES;
	if (options->size > MEBIBYTE) {
		config.max_message_size = (uint32_t)options->size;
		config.send_pool_bytes = larger(16 * MEBIBYTE, 3 * options->size);
		config.receive_pool_bytes = larger(32 * MEBIBYTE, 4 * options->size);
	}
	return config;
}

uint32_t config_send_flags(const struct options *options)
{
	return (options->reliable ? UDG_SEND_RELIABLE : 0U) |
	       (options->zero_copy ? UDG_SEND_ZERO_COPY : 0U);
}

uint64_t config_stall_timeout_ns(const struct options *options)
{
	return options->stall_timeout_ns ? options->stall_timeout_ns : DEFAULT_STALL_TIMEOUT;
}
