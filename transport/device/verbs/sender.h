/*
 * The send path. Any packet can go through a chain of work requests that is built once, and in
 * which each post changes a few fields. A long burst of plain packets skips even that, where the
 * provider lets us write straight into its queue.
 */
#ifndef UDGRAM_DEVICE_VERBS_SENDER_H
#define UDGRAM_DEVICE_VERBS_SENDER_H

#include "transport/device/verbs/queues.h"
#include "transport/support/util.h"

#define SEND_CHAIN_LENGTH 64u

/*
 * Inline data spares the adapter a read, and so a packet some latency, at the price of a copy. In
 * a post of this many packets the reads overlap and the copies add up, so none is sent inline.
 */
#define SEND_LONG_BURST 16u

/* The immediate data that tells a probe from an empty packet that an application sent itself. */
#define PROBE_MARK 0x70726f62u

struct verbs_send {
	struct ibv_send_wr wr;
	struct ibv_sge parts[1 + DEVICE_GATHER_MAX];
};

struct verbs_sender {
	uint32_t arena_key;
	uint32_t inline_size;
	uint32_t max_parts;
	uint32_t depth;
	ptrdiff_t vector_offset; /* for the direct path: from an address handle to its vector */
	bool chain_is_altered;	 /* it must be built again after this post */
	const struct device_path *self;
	const void *last_probe_handle;
	struct verbs_send chain[SEND_CHAIN_LENGTH];
};

void verbs_sender_init(struct verbs_sender *sender, const struct queue_limits *limits,
		       uint32_t arena_key, const struct device_path *self);

/* These two are as post_send() and poll_send() in struct device_ops. */
uint32_t verbs_sender_post(struct verbs_sender *sender, const struct verbs_queues *queues,
			   const struct tx_desc *descs, uint32_t count, uint64_t first_id,
			   int *error);
int verbs_sender_poll(const struct verbs_queues *queues, struct tx_completion *completions,
		      uint32_t max);

/* A plain packet is not gathered, immediate, empty or too long. */
static inline bool tx_desc_is_plain(const struct tx_desc *desc)
{
	return likely(!(desc->flags & ~(uint32_t)TX_SIGNALLED)) &&
	       likely(desc->length - 1 < desc->path->mtu);
}

/* Returns whether a packet of `length` bytes in all has immediate data: its own, or a probe's. */
bool verbs_immediate_of(struct verbs_sender *sender, const struct tx_desc *desc, uint64_t length,
			__be32 *immediate);

static inline struct tx_completion verbs_completion(uint64_t id, enum ibv_wc_status status,
						    uint32_t vendor_err)
{
	if (likely(status == IBV_WC_SUCCESS))
		return (struct tx_completion){ .id = id, .status = TX_STATUS_OK };
	return (struct tx_completion){
		.id = id,
		.status = status == IBV_WC_WR_FLUSH_ERR ? TX_STATUS_FLUSHED : TX_STATUS_FAILED,
		.detail = status,
		.vendor_err = vendor_err,
	};
}

#endif
