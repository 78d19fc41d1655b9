#include "transport/message/delivery.h"

static void deliver_singly(const struct delivery *delivery, struct udg_incoming *messages,
			   uint32_t count)
{
	const struct udg_config *config = delivery->config;
	const struct context *context = delivery->peers->context;
	const struct udg_incoming *const end = messages + count;
	struct udg_incoming *message = messages;

	while (message != end && !context->closing) {
		const udg_peer_id id = message->peer;
		const struct peer *peer = peer_table_get(&delivery->peers->table, id);

		/* Any call may set the peer's pointer, or remove it. Its record lasts the turn. */
		do {
			message->peer_user = peer ? peer->user : NULL;
			config->on_receive(delivery->endpoint, message++, config->user);
		} while (message != end && message->peer == id && peer && !peer->removed &&
			 !context->closing);
	}
}

/* An earlier callback may have set a peer's pointer, or freed what it points at. */
static void refresh_pointers(const struct delivery *delivery, struct udg_incoming *messages,
			     uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		const struct peer *peer = peer_table_get(&delivery->peers->table, messages[i].peer);

		messages[i].peer_user = peer ? peer->user : NULL;
	}
}

void delivery_flush(struct delivery *delivery)
{
	const struct udg_config *config = delivery->config;
	struct context *context = delivery->peers->context;
	const uint32_t total = delivery->count;

	delivery->count = 0;
	for (uint32_t done = 0; done < total && !context->closing;) {
		struct udg_incoming *messages = &delivery->messages[done];
		const uint32_t count = MIN(total - done, context->slice.left);

		delivery->callbacks++;
		if (config->on_receive) {
			deliver_singly(delivery, messages, count);
		} else if (config->on_receive_burst) {
			if (unlikely(done))
				refresh_pointers(delivery, messages, count);
			config->on_receive_burst(delivery->endpoint, messages, count, config->user);
		}
		done += count;
		slice_spend(&context->slice, count);
	}
}

/* What the messages of one packet have in common. */
struct stamp {
	udg_peer_id peer;
	void *peer_user;
	udg_peer_id group;
	struct udg_buffer *buffer;
	uint32_t flags;
	uint32_t immediate;
};

static struct stamp stamp_of(const struct origin *origin)
{
	return (struct stamp){ origin->peer->id, origin->peer->user, origin->group,
			       origin->buffer,	 origin->flags,	     origin->immediate };
}

/* Field by field: copying a whole struct here goes through the stack, and stalls on every load. */
static inline void fill(struct udg_incoming *message, struct stamp stamp, const uint8_t *data,
			size_t length)
{
	message->peer = stamp.peer;
	message->peer_user = stamp.peer_user;
	message->group = stamp.group;
	message->data = data;
	message->length = length;
	message->buffer = stamp.buffer;
	message->flags = stamp.flags;
	message->immediate = stamp.immediate;
}

/* Counts what has been put in the burst up to `end`, and delivers it if it is full. */
static void commit(struct delivery *delivery, struct peer *peer, const struct udg_incoming *end,
		   uint64_t bytes)
{
	struct udg_stats *stats = &delivery->peers->context->stats;
	const uint32_t added = (uint32_t)(end - delivery->messages) - delivery->count;

	peer->rx_messages += added;
	peer->rx_bytes += bytes;
	stats->rx_messages += added;
	stats->rx_bytes += bytes;
	delivery->count += added;
	if (delivery->count == DELIVERY_BURST)
		delivery_flush(delivery);
}

void delivery_add(struct delivery *delivery, const struct origin *origin, const uint8_t *data,
		  uint32_t length)
{
	struct udg_incoming *message = &delivery->messages[delivery->count];

	fill(message, stamp_of(origin), data, length);
	commit(delivery, origin->peer, message + 1, length);
}

/* wire_parse() has checked that the lengths add up. */
static void add_packed(struct delivery *delivery, const struct origin *origin, const uint8_t *next,
		       const uint8_t *end)
{
	while (next != end) {
		const struct stamp stamp = stamp_of(origin);
		struct udg_incoming *message = &delivery->messages[delivery->count];
		uint64_t bytes = 0;

		for (; next != end && message != &delivery->messages[DELIVERY_BURST]; message++) {
			const uint32_t length = wire_get16(next);

			fill(message, stamp, next + WIRE_PACKED_PREFIX_SIZE, length);
			bytes += length;
			next += WIRE_PACKED_PREFIX_SIZE + length;
		}
		commit(delivery, origin->peer, message, bytes);
	}
}

void delivery_add_packet(struct delivery *delivery, const struct origin *origin,
			 const struct wire_packet *packet)
{
	if (packet->type == WIRE_PACKED)
		add_packed(delivery, origin, packet->payload,
			   packet->payload + packet->payload_length);
	else
		delivery_add(delivery, origin, packet->payload, packet->payload_length);
}

uint32_t delivery_add_run(struct delivery *delivery, const struct origin *origin,
			  const uint8_t *data, uint32_t length, uint32_t stride,
			  uint32_t header_size)
{
	const struct stamp stamp = stamp_of(origin);
	const size_t payload = stride - header_size;
	struct udg_incoming *messages = &delivery->messages[delivery->count];
	const uint32_t limit = MIN(length / stride, DELIVERY_BURST - delivery->count);
	const uint8_t *packet = data;
	uint32_t count = 0;

	for (; count < limit; count++, packet += stride) {
		if (header_size && memcmp(packet, data, WIRE_HEADER_SIZE) != 0)
			break;
		fill(&messages[count], stamp, packet + header_size, payload);
	}
	commit(delivery, origin->peer, messages + count, count * payload);
	return count;
}

#define RELIABLE_HEADERS_SIZE (WIRE_HEADER_SIZE + WIRE_RELIABLE_SIZE)

/* Moves the stream on, if the packet is of the model's session and stream and is the next in it. */
static ALWAYS_INLINE bool continues_stream(struct peer_streams *streams, const uint8_t *packet,
					   const uint8_t *model)
{
	__be32 numbers[2]; /* the sequence and the serial, which end the headers */
	const size_t same = RELIABLE_HEADERS_SIZE - sizeof(numbers);

	memcpy(numbers, packet + same, sizeof(numbers));
	if (memcmp(packet, model, same) != 0 || be32toh(numbers[0]) != streams->rx_next)
		return false;
	streams->rx_next++;
	if (wire_is_newer(be32toh(numbers[1]), streams->rx_serial))
		streams->rx_serial = be32toh(numbers[1]);
	return true;
}

static ALWAYS_INLINE bool is_alike(struct peer *peer, const struct rx_train *train,
				   const struct rx_train *model, uint32_t header_size,
				   uint32_t longest)
{
	if (train->flags || train->group || train->length != train->stride ||
	    (header_size && train->length - header_size > longest))
		return false;
	if (header_size == RELIABLE_HEADERS_SIZE)
		return continues_stream(&peer->streams, train->data, model->data);
	return header_size ? memcmp(train->data, model->data, WIRE_HEADER_SIZE) == 0
			   : memcmp(&train->source, &model->source, sizeof(train->source)) == 0;
}

static ALWAYS_INLINE uint32_t add_alike(struct delivery *delivery, struct peer *peer,
					const struct rx_train *model, const struct rx_train *end,
					uint32_t header_size)
{
	struct stamp stamp = { .peer = peer->id,
			       .peer_user = peer->user,
			       .flags = header_size == RELIABLE_HEADERS_SIZE ? UDG_INCOMING_RELIABLE
									     : 0 };
	struct udg_incoming *message = &delivery->messages[delivery->count];
	const struct rx_train *train = model + 1;
	/* A longer payload has to be noted, for the sender's check of its MTU. */
	const uint32_t longest = MAX(peer->largest_received, model->length) - header_size;
	uint64_t bytes = 0;

	end = train + MIN((size_t)(end - train), DELIVERY_BURST - delivery->count);
	for (; train != end && is_alike(peer, train, model, header_size, longest);
	     train++, message++) {
		stamp.buffer = train->buffer;
		bytes += train->length - header_size;
		fill(message, stamp, train->data + header_size, train->length - header_size);
	}
	commit(delivery, peer, message, bytes);
	return (uint32_t)(train - (model + 1));
}

NOINLINE uint32_t delivery_add_alike(struct delivery *delivery, struct peer *peer,
				     const struct rx_train *model, const struct rx_train *end,
				     uint32_t header_size)
{
	if (header_size == RELIABLE_HEADERS_SIZE)
		return add_alike(delivery, peer, model, end, RELIABLE_HEADERS_SIZE);
	return header_size ? add_alike(delivery, peer, model, end, WIRE_HEADER_SIZE)
			   : add_alike(delivery, peer, model, end, 0);
}
