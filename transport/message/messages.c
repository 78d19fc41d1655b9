#include "transport/message/messages.h"

#include <errno.h>

#include "transport/support/error.h"
#include "transport/support/text.h"

#define EARLY_PACKET_SHARE 8u /* of the receive pool, one part in this many */

static struct messages *messages_of(struct peer_listener *listener)
{
	return container_of(listener, struct messages, listener);
}

static void on_reachable(struct peer_listener *listener, struct peer *peer)
{
	outbox_peer_reachable(&messages_of(listener)->outbox, peer);
}

static void on_lost(struct peer_listener *listener, struct peer *peer, int error)
{
	outbox_peer_lost(&messages_of(listener)->outbox, peer, error);
}

static void on_forgotten(struct peer_listener *listener, struct peer *peer)
{
	inflow_drop_all(&messages_of(listener)->inbox.pool, peer);
	peer->streams.rx_message = 0;
}

static void on_merged(struct peer_listener *listener, struct peer *from, struct peer *to)
{
	outbox_peer_merged(&messages_of(listener)->outbox, from, to);
}

static void describe_ack(struct peer_listener *listener, struct peer *peer, struct wire_ack *ack)
{
	reliable_rx_describe(&messages_of(listener)->inbox, peer, ack);
}

int messages_init(struct messages *messages, struct udg_endpoint *endpoint,
		  const struct udg_config *config, struct peers *peers, struct udg_error *error)
{
	const size_t packet_bytes = config->receive_pool_bytes / EARLY_PACKET_SHARE;
	struct outbox *outbox = &messages->outbox;
	struct inbox *inbox = &messages->inbox;

	messages->listener = (struct peer_listener){ .reachable = on_reachable,
						     .lost = on_lost,
						     .forgotten = on_forgotten,
						     .merged = on_merged,
						     .describe_ack = describe_ack };
	*outbox = (struct outbox){ .pool = { .peers = peers, .reports_outcomes = config->on_sent },
				   .zero_copy_min = config->zero_copy_min,
				   .coalesces = config->flags & UDG_COALESCE };
	list_init(&outbox->pool.finished);
	list_init(&outbox->runnable);

	inbox->peers = peers;
	inbox->outbox = outbox;
	inbox->pool = (struct inflow_pool){ .peers = peers, .sweep_ns = TIME_NEVER };
	list_init(&inbox->pool.inflows);
	inbox->delivery.peers = peers;
	inbox->delivery.endpoint = endpoint;
	inbox->delivery.config = config;

	if (heap_create(config->send_pool_bytes, &outbox->pool.heap) < 0 ||
	    heap_create(config->receive_pool_bytes - packet_bytes, &inbox->pool.messages) < 0 ||
	    heap_create(packet_bytes, &inbox->pool.packets) < 0)
		return error_set(
			error, -ENOMEM,
			"cannot map %s for messages; lower send_pool_bytes and receive_pool_bytes",
			size_text(config->send_pool_bytes + config->receive_pool_bytes).text);
	return 0;
}

void messages_fini(struct messages *messages)
{
	struct heap *const heaps[] = { messages->outbox.pool.heap, messages->inbox.pool.messages,
				       messages->inbox.pool.packets };

	for (size_t i = 0; i < ARRAY_SIZE(heaps); i++)
		if (heaps[i])
			heap_destroy(heaps[i]);
}

uint32_t messages_max_size(const struct messages *messages, uint32_t configured)
{
	const size_t sendable = heap_capacity(messages->outbox.pool.heap) - OUTBOUND_OVERHEAD -
				2 * sizeof(struct outflow);
	const size_t room =
		heap_capacity(messages->inbox.pool.messages) - 2 * sizeof(struct partial);
	const size_t bitmap_size = room / WIRE_MIN_STRIDE / 8;

	return (uint32_t)MIN(configured, MIN(sendable, room - bitmap_size));
}
