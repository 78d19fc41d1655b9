#include "transport/message/reliable_rx.h"

#include "transport/message/reassembly.h"
#include "transport/peer/contact.h"

#define CENSUS_PERIOD_SHIFT 24 /* about 17 ms */

static struct early_packet **early_slot(const struct rx_channel *channel, uint32_t sequence)
{
	return &channel->early[sequence % WIRE_WINDOW];
}

static bool is_early(const struct peer *peer, uint32_t sequence)
{
	const struct rx_channel *channel = peer->streams.in;

	return channel && channel->early_count && *early_slot(channel, sequence);
}

static void count_sender(struct reliable_rx *rx, struct peer *peer)
{
	const uint16_t period = (uint16_t)(rx->peers->context->now_ns >> CENSUS_PERIOD_SHIFT);
	struct sender_census *census = &rx->census;

	if (period != census->period) {
		census->previous = period == (uint16_t)(census->period + 1) ? census->current : 0;
		census->current = 0;
		census->period = period;
	}
	census->current += peer->streams.rx_period != period;
	peer->streams.rx_period = period;
}

void reliable_rx_describe(const struct reliable_rx *rx, const struct peer *peer,
			  const struct rail *rail, struct wire_ack *ack)
{
	const struct peer_streams *streams = &peer->streams;
	const uint32_t senders = MAX(MAX(rx->census.current, rx->census.previous), 1u);
	const uint32_t share = rail_device(rail)->limits.rx_depth / senders;
	uint32_t unmarked = streams->in ? streams->in->early_count : 0;

	*ack = (struct wire_ack){
		.stream = streams->rx_stream,
		.next = streams->rx_next,
		.serial = streams->rx_serial,
		.window = (uint16_t)(peer->starved ? 1 : MIN(MAX(share, 1u), WIRE_WINDOW)),
	};
	for (uint32_t offset = 0; unmarked; offset++) {
		if (*early_slot(streams->in, streams->rx_next + offset)) {
			ack->received[offset / 8] |= (uint8_t)(1u << offset % 8);
			unmarked--;
		}
	}
}

/* Takes the packet whose turn it is. With no room for it the stream waits, and is told to slow. */
static bool consume(struct reliable_rx *rx, const struct origin *origin,
		    const struct wire_packet *packet)
{
	struct peer *peer = origin->peer;

	if (packet->type == WIRE_FRAGMENT) {
		peer->starved = !reassembly_take(rx->memory, rx->delivery, origin, packet);
	} else {
		peer->starved = false;
		delivery_add_packet(rx->delivery, origin, packet);
	}
	peer->streams.rx_next += !peer->starved;
	rx->peers->context->stats.rx_no_room += peer->starved;
	return !peer->starved;
}

static void consume_early(struct reliable_rx *rx, struct origin origin)
{
	struct peer *peer = origin.peer;

	while (is_early(peer, peer->streams.rx_next)) {
		struct early_packet **slot = early_slot(peer->streams.in, peer->streams.rx_next);

		origin.buffer = &(*slot)->block.buffer;
		if (!consume(rx, &origin, &(*slot)->packet))
			return;
		delivery_flush(rx->delivery);
		buffer_put(origin.buffer);
		*slot = NULL;
		peer->streams.in->early_count--;
	}
}

static bool keep_early(struct rx_memory *pool, struct peer *peer, const struct wire_packet *packet)
{
	const size_t table_size = WIRE_WINDOW * sizeof(struct early_packet *);
	struct rx_channel *channel = rx_channel_get(pool, peer);
	struct early_packet *early;

	if (!channel)
		return false;
	if (!channel->early) {
		channel->early = rx_channel_alloc(pool, channel, pool->packets, table_size);
		if (!channel->early)
			return false;
		memset(channel->early, 0, table_size);
	}
	early = rx_channel_alloc_block(pool, channel, pool->packets,
				       sizeof(*early) + packet->payload_length);
	if (!early)
		return false;
	early->packet = *packet;
	early->packet.payload = memcpy(early->bytes, packet->payload, packet->payload_length);
	*early_slot(channel, packet->reliable.sequence) = early;
	channel->early_count++;
	return true;
}

/* Whether the packet belongs to the peer's current stream, which it may be the start of. */
static bool follow_stream(struct reliable_rx *rx, struct peer *peer,
			  const struct wire_reliable *reliable)
{
	struct peer_streams *streams = &peer->streams;

	if (reliable->session != peer->session || !reliable->stream) {
		/* It speaks to a record that we no longer have. Our greeting tells it so. */
		contact_seek(rx->peers, peer);
		return false;
	}
	if (likely(reliable->stream == streams->rx_stream))
		return true;
	if (streams->rx_stream && !wire_is_newer(reliable->stream, streams->rx_stream))
		return false;
	if (streams->in)
		rx_channel_drop_reliable(rx->memory, streams->in);
	streams->rx_stream = reliable->stream;
	streams->rx_next = 0;
	streams->rx_serial = reliable->serial;
	return true;
}

void reliable_rx_take(struct reliable_rx *rx, const struct origin *origin,
		      const struct wire_packet *packet)
{
	struct udg_stats *stats = &rx->peers->context->stats;
	const uint32_t sequence = packet->reliable.sequence;
	struct origin reliable = *origin;
	struct peer *peer = origin->peer;
	struct peer_streams *streams = &peer->streams;

	if (!follow_stream(rx, peer, &packet->reliable)) {
		stats->rx_stale++;
		return;
	}
	if (!wire_is_newer(streams->rx_next, sequence) &&
	    sequence - streams->rx_next >= WIRE_WINDOW) {
		stats->rx_malformed++;
		return;
	}
	if (wire_is_newer(packet->reliable.serial, streams->rx_serial))
		streams->rx_serial = packet->reliable.serial;
	if (streams->in)
		streams->in->touched_ns = rx->peers->context->now_ns;
	count_sender(rx, peer);
	peer_acknowledge(rx->peers, peer, origin->arrival);

	reliable.flags = UDG_INCOMING_RELIABLE;
	if (wire_is_newer(streams->rx_next, sequence) || is_early(peer, sequence))
		stats->rx_duplicates++;
	else if (sequence == streams->rx_next)
		consume(rx, &reliable, packet);
	else
		stats->rx_no_room += !keep_early(rx->memory, peer, packet);
	consume_early(rx, reliable);
}
