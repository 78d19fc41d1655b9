/*
 * A UD send's WQE is made of 16-byte segments, in 64-byte blocks that may wrap around the ring:
 *
 *   first block    control segment, address vector
 *   then either    a pointer segment for each part, which all fit one block
 *   or             a length, and the bytes inline
 */
#include "transport/device/verbs/direct.h"

#include <string.h>

#define SEGMENT_BYTES 16u
#define BLOCK_SEGMENTS (MLX5_SEND_WQE_BB / SEGMENT_BYTES)
#define CQ_DOORBELL_OFFSET 0x20u

_Static_assert(1 + DEVICE_GATHER_MAX <= BLOCK_SEGMENTS, "pointer segments never wrap");

typedef uint32_t segment __attribute__((vector_size(SEGMENT_BYTES), may_alias));

/* What follows from a packet, beyond its first block. */
struct body {
	uint32_t segments; /* UINT32_MAX if the packet cannot be sent */
	uint32_t opcode;
	__be32 immediate;
};

static ALWAYS_INLINE void put_pointer(uint8_t *out, const void *data, uint32_t length, uint32_t key)
{
	const struct mlx5_wqe_data_seg pointer = { .byte_count = htobe32(length),
						   .lkey = htobe32(key),
						   .addr = htobe64((uintptr_t)data) };

	memcpy(out, &pointer, sizeof(pointer));
}

/* Copies to `offset` bytes past the start of `out`, which is a block. */
static ALWAYS_INLINE void put_bytes(const struct send_ring *ring, const uint8_t *out,
				    uint32_t offset, const uint8_t *data, uint32_t length)
{
	const size_t ring_bytes = ((size_t)ring->mask + 1) * MLX5_SEND_WQE_BB;
	const size_t at = ((size_t)(out - ring->blocks) + offset) & (ring_bytes - 1);
	const size_t first = ring_bytes - at;

	if (likely(length <= first)) {
		memcpy(ring->blocks + at, data, length);
	} else {
		memcpy(ring->blocks + at, data, first);
		memcpy(ring->blocks, data + first, length - first);
	}
}

/* Returns how many segments that much inline data takes. */
static ALWAYS_INLINE uint32_t put_inline_length(uint8_t *out, uint32_t length)
{
	const __be32 image = htobe32(length | MLX5_INLINE_SEG);

	memcpy(out, &image, sizeof(image));
	return (length + (uint32_t)sizeof(image) + SEGMENT_BYTES - 1) / SEGMENT_BYTES;
}

/* For a gathered, immediate, empty or oversized packet. To the adapter, no length means 2 GiB. */
NOINLINE static struct body put_unusual(struct verbs_sender *sender, const struct send_ring *ring,
					uint8_t *out, const struct tx_desc *desc,
					uint32_t inline_size)
{
	const uint32_t extra_count = desc->flags & TX_GATHER ? desc->extra->part_count : 0;
	struct tx_part parts[1 + DEVICE_GATHER_MAX] = { { desc->data, desc->length,
							  sender->arena_key } };
	struct body body = { .opcode = MLX5_OPCODE_SEND };
	uint32_t count = desc->length != 0;
	uint64_t length = desc->length;

	if (extra_count > sender->max_parts)
		return (struct body){ .segments = UINT32_MAX };
	for (uint32_t i = 0; i < extra_count; i++) {
		if (desc->extra->parts[i].length)
			parts[count++] = desc->extra->parts[i];
		length += desc->extra->parts[i].length;
	}
	if (length > desc->path->mtu)
		return (struct body){ .segments = UINT32_MAX };
	if (verbs_immediate_of(sender, desc, length, &body.immediate))
		body.opcode = MLX5_OPCODE_SEND_IMM;
	if (length - 1 < inline_size) {
		body.segments = put_inline_length(out, (uint32_t)length);
		for (uint32_t i = 0, at = sizeof(__be32); i < count; at += parts[i++].length)
			put_bytes(ring, out, at, parts[i].data, parts[i].length);
		return body;
	}
	for (; body.segments < count; body.segments++, out += SEGMENT_BYTES)
		put_pointer(out, parts[body.segments].data, parts[body.segments].length,
			    parts[body.segments].key);
	return body;
}

/* The three segments of a path's address vector. */
struct vector {
	segment segments[3];
};

static ALWAYS_INLINE struct vector vector_of(const struct mlx5_rings *rings,
					     const struct device_path *path)
{
	struct mlx5dv_ah view = { 0 };
	struct mlx5dv_obj objects; /* only the member for the type that is asked for is read */
	struct vector vector;

	objects.ah.in = path->handle;
	objects.ah.out = &view;
	rings->open(&objects, MLX5DV_OBJ_AH);
	memcpy(&vector, view.av, sizeof(vector));
	vector.segments[0][offsetof(struct mlx5_wqe_av, key) / 4] = htobe32(path->qkey);
	vector.segments[0][offsetof(struct mlx5_wqe_av, dqp_dct) / 4] =
		htobe32(path->qpn | MLX5_EXTENDED_UD_AV);
	return vector;
}

/*
 * `last` is the first block of the newest WQE. A lone WQE that fits is copied whole to the
 * register (BlueFlame), in ascending order, which spares the adapter a read.
 */
static ALWAYS_INLINE void ring_doorbell(struct send_ring *ring, uint32_t last, bool is_alone)
{
	uint8_t *doorbell = ring->doorbell + ring->doorbell_offset;
	const uint32_t head = ring->head;

	barrier_to_device();
	*ring->record = htobe32(head & UINT16_MAX);
	barrier_write_combining();
	if (is_alone && (head - last) * MLX5_SEND_WQE_BB <= ring->blueflame_size) {
		const struct send_ring shape = { .blocks = ring->blocks, .mask = ring->mask };

		for (volatile segment *to = (volatile segment *)doorbell; last != head; last++) {
			const segment *from = (const segment *)send_ring_at(&shape, last);

			for (uint32_t i = 0; i < BLOCK_SEGMENTS; i++)
				*to++ = from[i];
		}
	} else {
		uint64_t first_bytes;

		memcpy(&first_bytes, send_ring_at(ring, last), sizeof(first_bytes));
		*(volatile uint64_t *)doorbell = first_bytes;
	}
	barrier_write_combining();
	ring->doorbell_offset ^= ring->blueflame_size;
}

/* The provider has sized the ring for tx_depth of the largest WQEs, so only sends are counted. */
static ALWAYS_INLINE uint32_t post(struct verbs_sender *sender, struct mlx5_rings *rings,
				   const struct tx_desc *descs, uint32_t count, uint64_t first_id,
				   uint32_t inline_size, int *error)
{
	struct send_ring *ring = &rings->send;
	const struct device_path *path = NULL;
	struct vector vector = { 0 };
	uint32_t head = ring->head;
	uint32_t last = head;
	uint32_t done = 0;

	for (; done < count; done++) {
		const struct tx_desc *desc = &descs[done];
		segment *first = (segment *)send_ring_at(ring, head);
		uint8_t *out = send_ring_at(ring, head + 1);
		struct body body = { .segments = 1, .opcode = MLX5_OPCODE_SEND };

		if (unlikely(!tx_desc_is_plain(desc))) {
			body = put_unusual(sender, ring, out, desc, inline_size);
			if (body.segments == UINT32_MAX) {
				*error = -EINVAL;
				break;
			}
		} else if (inline_size && desc->length <= inline_size) {
			body.segments = put_inline_length(out, desc->length);
			put_bytes(ring, out, sizeof(__be32), desc->data, desc->length);
		} else {
			put_pointer(out, desc->data, desc->length, sender->arena_key);
		}
		if (!done || desc->path != path) {
			path = desc->path;
			vector = vector_of(rings, path);
		}
		first[0] = (segment){
			htobe32((head & UINT16_MAX) << 8 | body.opcode),
			htobe32(ring->qpn << 8 | (BLOCK_SEGMENTS + body.segments)),
			desc->flags & TX_SIGNALLED ? htobe32(MLX5_WQE_CTRL_CQ_UPDATE) : 0,
			body.immediate,
		};
		memcpy(&first[1], &vector, sizeof(vector));
		ring->posted[head & ring->mask].id = first_id + done;
		ring->posted[head & ring->mask].ordinal = ++ring->sends_posted;
		last = head;
		head += 1 + (body.segments + BLOCK_SEGMENTS - 1) / BLOCK_SEGMENTS;
	}
	ring->head = head;
	if (likely(done))
		ring_doorbell(ring, last, done == 1);
	return done;
}

uint32_t direct_post(struct verbs_sender *sender, struct mlx5_rings *rings,
		     const struct tx_desc *descs, uint32_t count, uint64_t first_id, int *error)
{
	const uint32_t room = sender->depth - (rings->send.sends_posted - rings->send.sends_done);

	if (unlikely(count > room)) {
		*error = -ENOBUFS;
		count = room;
	}
	/* Each case gets its own copy of the loop, without the others' branches. */
	if (count == 1)
		return post(sender, rings, descs, 1, first_id, sender->inline_size, error);
	return post(sender, rings, descs, count, first_id,
		    count < SEND_LONG_BURST ? sender->inline_size : 0, error);
}

enum ibv_wc_status direct_error_status(const struct mlx5_cqe64 *cqe)
{
	switch (((const uint8_t *)cqe)[offsetof(struct mlx5_err_cqe, syndrome)]) {
	case MLX5_CQE_SYNDROME_WR_FLUSH_ERR:
		return IBV_WC_WR_FLUSH_ERR;
	case MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR:
		return IBV_WC_LOC_LEN_ERR;
	case MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR:
		return IBV_WC_LOC_QP_OP_ERR;
	case MLX5_CQE_SYNDROME_LOCAL_PROT_ERR:
		return IBV_WC_LOC_PROT_ERR;
	default: /* the rest belong to connected QPs */
		return IBV_WC_GENERAL_ERR;
	}
}

/* Of a run of good completions only the newest is reported, since it confirms the rest. */
int direct_poll_send(struct mlx5_rings *rings, struct tx_completion *completions, uint32_t max)
{
	struct cq_ring cq = rings->send_cq;
	struct send_ring *ring = &rings->send;
	const struct posted_send *send = NULL;
	const struct mlx5_cqe64 *cqe;
	bool follows_good = false;
	uint32_t count = 0;

	while (count < max && (cqe = direct_take_cqe(&cq))) {
		send = &ring->posted[be16toh(cqe->wqe_counter) & ring->mask];
		if (unlikely(cqe->op_own >> 4 != MLX5_CQE_REQ)) {
			completions[count++] = verbs_completion(
				send->id, direct_error_status(cqe),
				((const uint8_t *)
					 cqe)[offsetof(struct mlx5_err_cqe, vendor_err_synd)]);
			follows_good = false;
		} else if (follows_good) {
			completions[count - 1].id = send->id;
		} else {
			completions[count++] = verbs_completion(send->id, IBV_WC_SUCCESS, 0);
			follows_good = true;
		}
	}
	if (send) {
		ring->sends_done = send->ordinal;
		rings->send_cq.consumed = cq.consumed;
		direct_release_cqes(&cq);
	}
	return (int)count;
}

void direct_arm(struct cq_ring *cq)
{
	const uint32_t request =
		(cq->wakeups & 3) << 28 | MLX5_CQ_DB_REQ_NOT | (cq->consumed & CQ_INDEX_MASK);

	cq->record[CQ_RECORD_ARM] = htobe32(request);
	barrier_write_combining();
	*(volatile __be64 *)(cq->doorbell_page + CQ_DOORBELL_OFFSET) =
		htobe64((uint64_t)request << 32 | cq->number);
	barrier_write_combining();
}
