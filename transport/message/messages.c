#include "transport/message/messages.h"

#include <errno.h>

#include "transport/support/error.h"
#include "transport/support/text.h"

#define EARLY_PACKET_SHARE 8u /* of the receive pool, one part in this many */

static struct messages *messages_of(struct peer_listener *listener)
{
	return container_of(listener, struct messages, listener);
}

static void on_rerouted(struct peer_listener *listener, struct peer *peer, bool is_new_path)
{
	tx_scheduler_peer_rerouted(&messages_of(listener)->scheduler, peer, is_new_path);
}

static void on_lost(struct peer_listener *listener, struct peer *peer, int error)
{
	tx_scheduler_peer_lost(&messages_of(listener)->scheduler, peer, error);
}

static void on_forgotten(struct peer_listener *listener, struct peer *peer)
{
	rx_channel_drop_all(&messages_of(listener)->demux.pool, peer);
	peer->streams.rx_message = 0;
}

static void on_merged(struct peer_listener *listener, struct peer *from, struct peer *to)
{
	tx_scheduler_peer_merged(&messages_of(listener)->scheduler, from, to);
}

static void describe_ack(struct peer_listener *listener, struct peer *peer, const struct rail *rail,
			 struct wire_ack *ack)
{
	reliable_rx_describe(&messages_of(listener)->demux.reliable, peer, rail, ack);
}

int messages_init(struct messages *messages, struct udg_endpoint *endpoint,
		  const struct udg_config *config, struct peers *peers, struct udg_error *error)
{
	const size_t packet_bytes = config->receive_pool_bytes / EARLY_PACKET_SHARE;
	struct tx_scheduler *scheduler = &messages->scheduler;
	struct rx_demux *demux = &messages->demux;

	messages->listener = (struct peer_listener){ .rerouted = on_rerouted,
						     .lost = on_lost,
						     .forgotten = on_forgotten,
						     .merged = on_merged,
						     .describe_ack = describe_ack };
	*scheduler = (struct tx_scheduler){ .pool = { .peers = peers,
						      .reports_outcomes = config->on_sent },
					    .zero_copy_min = config->zero_copy_min,
					    .coalesces = config->flags & UDG_COALESCE };
	list_init(&scheduler->pool.finished);
	list_init(&scheduler->newcomers);
	list_init(&scheduler->held);
	for (uint32_t i = 0; i < RAILS_MAX; i++)
		list_init(&scheduler->runnable[i]);

	demux->peers = peers;
	demux->scheduler = scheduler;
	demux->pool = (struct rx_memory){ .peers = peers, .sweep_ns = TIME_NEVER };
	list_init(&demux->pool.channels);
	demux->reliable = (struct reliable_rx){ .peers = peers,
						.memory = &demux->pool,
						.delivery = &demux->delivery };
	demux->delivery.peers = peers;
	demux->delivery.endpoint = endpoint;
	demux->delivery.config = config;

	if (heap_create(config->send_pool_bytes, &scheduler->pool.heap) < 0 ||
	    heap_create(config->receive_pool_bytes - packet_bytes, &demux->pool.messages) < 0 ||
	    heap_create(packet_bytes, &demux->pool.packets) < 0)
		return error_set(
			error, -ENOMEM,
			"cannot map %s for messages; lower send_pool_bytes and receive_pool_bytes",
			size_text(config->send_pool_bytes + config->receive_pool_bytes).text);
	return 0;
}

void messages_fini(struct messages *messages)
{
	struct heap *const heaps[] = { messages->scheduler.pool.heap, messages->demux.pool.messages,
				       messages->demux.pool.packets };

	for (size_t i = 0; i < ARRAY_SIZE(heaps); i++)
		if (heaps[i])
			heap_destroy(heaps[i]);
}

uint32_t messages_max_size(const struct messages *messages, uint32_t configured)
{
	const size_t sendable = heap_capacity(messages->scheduler.pool.heap) - TX_MESSAGE_OVERHEAD -
				2 * sizeof(struct tx_channel);
	const size_t room =
		heap_capacity(messages->demux.pool.messages) - 2 * sizeof(struct partial);
	const size_t bitmap_size = room / WIRE_MIN_STRIDE / 8;

	return (uint32_t)MIN(configured, MIN(sendable, room - bitmap_size));
}
