#include "transport/memory/arena.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "transport/memory/limits.h"
#include "transport/support/error.h"
#include "transport/support/text.h"

#define HUGE_PAGE (2 * MIB)

/* A provider pins its own work and completion queues. These are generous for mlx5. */
#define PROVIDER_BYTES (32 * KIB)
#define PROVIDER_BYTES_PER_SEND 384u
#define PROVIDER_BYTES_PER_RECEIVE 128u

static size_t page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

static uint32_t posted_slots(const struct arena *arena, const struct device_caps *caps)
{
	return MIN(arena->rx_depth, caps->max_rx_slots);
}

static size_t slots_offset(const struct arena *arena)
{
	return align_up(arena->bank_count * arena->bank_bytes, CACHE_LINE);
}

/* Derives the lengths from the depths. */
static void lay_out(struct arena *arena, const struct device_caps *caps)
{
	const size_t slots = (size_t)posted_slots(arena, caps) + arena->max_held;

	arena->bank_bytes = ((size_t)arena->tx_depth + 1) * align_up(caps->mtu, caps->tx_alignment);
	arena->length = align_up(slots_offset(arena) + slots * caps->rx_slot_size, page_size());
}

/* The arena, and the provider's queues twice over: a rebuild makes new ones beside the old. */
static uint64_t bytes_to_lock(const struct arena *arena)
{
	return arena->length +
	       2 * (PROVIDER_BYTES + (uint64_t)arena->tx_depth * PROVIDER_BYTES_PER_SEND +
		    (uint64_t)arena->rx_depth * PROVIDER_BYTES_PER_RECEIVE);
}

static uint32_t halve(uint32_t value, uint32_t minimum)
{
	return MAX(value / 2, MIN(value, minimum));
}

/* Takes the one step down that saves the most. Returns false if there is none left. */
static bool shrink(struct arena *arena, const struct arena_request *request,
		   const struct device_caps *caps)
{
	struct arena smaller[] = { *arena, *arena, *arena };
	const size_t length = arena->length;

	if (!request->rx_depth_fixed && posted_slots(arena, caps) > ARENA_RX_DEPTH_MIN)
		smaller[0].rx_depth = halve(posted_slots(arena, caps), ARENA_RX_DEPTH_MIN);
	if (!request->max_held_fixed)
		smaller[1].max_held = halve(arena->max_held, ARENA_HELD_MIN);
	/* A shallow queue only costs speed, so the spare bank goes after the depth. */
	if (!request->tx_depth_fixed && arena->tx_depth > ARENA_TX_DEPTH_MIN)
		smaller[2].tx_depth = halve(arena->tx_depth, ARENA_TX_DEPTH_MIN);
	else
		smaller[2].bank_count = ARENA_BANKS_MIN;
	for (size_t i = 0; i < ARRAY_SIZE(smaller); i++) {
		lay_out(&smaller[i], caps);
		if (smaller[i].length < arena->length)
			*arena = smaller[i];
	}
	return arena->length < length;
}

/*
 * Registration faults in every page anyway, so huge pages waste nothing there. The length is not
 * rounded up for them, since that would count against the locked-memory limit.
 */
static uint8_t *map_memory(size_t length, bool pinned)
{
	const size_t alignment = pinned && length >= HUGE_PAGE ? HUGE_PAGE : page_size();
	const size_t slack = alignment - page_size();
	uint8_t *start = mmap(NULL, length + slack, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint8_t *base;
	size_t before;

	if (start == MAP_FAILED)
		return NULL;
	before = align_up((uintptr_t)start, alignment) - (uintptr_t)start;
	base = start + before;
	if (before > 0)
		munmap(start, before);
	if (slack > before)
		munmap(base + length, slack - before);
	if (slack > 0)
		(void)madvise(base, length, MADV_HUGEPAGE);
	/* Otherwise a fork could leave the device with the child's copy of a page. */
	if (madvise(base, length, MADV_DONTFORK) < 0) {
		munmap(base, length);
		return NULL;
	}
	return base;
}

/* On failure, *limit is the limit that was met, or UDG_LIMIT_NONE if less would not help. */
static int map_and_register(struct arena *arena, struct device *device, enum udg_limit *limit)
{
	int result;

	if (arena->length > device->caps.max_region_bytes) {
		*limit = UDG_LIMIT_DEVICE;
		return -ENOMEM;
	}
	arena->base = map_memory(arena->length, device->caps.pins_memory);
	if (!arena->base) {
		*limit = UDG_LIMIT_MEMORY;
		return -ENOMEM;
	}
	result = device->ops->register_memory(device, arena->base, arena->length, true,
					      &arena->region);
	if (result < 0) {
		*limit = limit_is_shortage(result) ? limit_diagnose(device, arena->length)
						   : UDG_LIMIT_NONE;
		munmap(arena->base, arena->length);
		arena->base = NULL;
	}
	return result;
}

static int check_depth(const struct device *device, const char *name, uint32_t depth, bool fixed,
		       uint32_t limit, struct udg_error *error)
{
	if (fixed && depth > limit)
		return error_set(error, -EINVAL,
				 "%s %u is more than %s allows: use at most %u, or leave it unset",
				 name, depth, device->identity.name, limit);
	return 0;
}

static int explain_failure(const struct arena *arena, const struct device *device,
			   const struct arena_request *request, int code, enum udg_limit limit,
			   struct udg_error *error)
{
	const bool fixed =
		request->tx_depth_fixed || request->rx_depth_fixed || request->max_held_fixed;

	if (limit == UDG_LIMIT_NONE)
		return error_set(error, code,
				 "cannot register %s on %s: %s. Check the device with "
				 "`udperf doctor`",
				 size_text(arena->length).text, device->identity.name,
				 error_text(code));
	return error_set(error, -ENOMEM, "cannot register %s on %s%s: %s%s",
			 size_text(arena->length).text, device->identity.name,
			 fixed ? "" : ", the least that an endpoint needs", limit_text(limit).text,
			 fixed ? ". Or lower tx_depth, rx_depth and max_held, which shrink to fit "
				 "only when left unset"
			       : "");
}

static void explain_shrinking(struct arena *arena, const struct device *device, size_t wanted,
			      struct limit_text reason)
{
	error_format(&arena->warning,
		     "%s did not fit on %s, so the queues shrank to %s (tx_depth %u, rx_depth %u, "
		     "max_held %u): %s",
		     size_text(wanted).text, device->identity.name, size_text(arena->length).text,
		     arena->tx_depth, arena->rx_depth, arena->max_held, reason.text);
}

static int fit(struct arena *arena, struct device *device, const struct arena_request *request,
	       struct udg_error *error)
{
	const uint64_t lockable = limit_lockable_bytes(device) / MAX(request->sharers, 1u);
	const size_t wanted = arena->length;
	/* Worded now, while "in use" does not count this arena. */
	struct limit_text reason = { "" };
	enum udg_limit limit;
	int result;

	/* This only estimates. Even if the least does not seem to fit, the kernel decides. */
	while (bytes_to_lock(arena) > lockable && shrink(arena, request, &device->caps))
		continue;
	if (arena->length < wanted)
		reason = limit_text(UDG_LIMIT_MEMLOCK);
	while ((result = map_and_register(arena, device, &limit)) < 0) {
		if (limit == UDG_LIMIT_NONE || !shrink(arena, request, &device->caps))
			return explain_failure(arena, device, request, result, limit, error);
		reason = limit_text(limit);
	}
	if (arena->length < wanted)
		explain_shrinking(arena, device, wanted, reason);
	return 0;
}

int arena_create(struct arena *arena, struct device *device, const struct arena_request *request,
		 struct udg_error *error)
{
	const struct device_caps *caps = &device->caps;
	int result;

	*arena = (struct arena){ .tx_depth = MIN(request->tx_depth, caps->max_tx_depth),
				 .rx_depth = MIN(request->rx_depth, caps->max_rx_depth),
				 .max_held = request->max_held,
				 .bank_count = ARENA_BANKS_MAX };
	lay_out(arena, caps);
	result = check_depth(device, "tx_depth", request->tx_depth, request->tx_depth_fixed,
			     caps->max_tx_depth, error);
	if (result == 0)
		result = check_depth(device, "rx_depth", request->rx_depth, request->rx_depth_fixed,
				     caps->max_rx_depth, error);
	if (result == 0)
		result = fit(arena, device, request, error);
	if (result < 0)
		return result;
	if (rx_pool_init(&arena->rx_pool, arena->base + slots_offset(arena),
			 posted_slots(arena, caps) + arena->max_held, caps->rx_slot_size) < 0) {
		arena_deregister(arena, device);
		arena_destroy(arena);
		return error_set(error, -ENOMEM, "out of memory");
	}
	return 0;
}

void arena_deregister(struct arena *arena, struct device *device)
{
	device->ops->deregister_memory(device, &arena->region);
}

void arena_destroy(struct arena *arena)
{
	rx_pool_fini(&arena->rx_pool);
	if (arena->base)
		munmap(arena->base, arena->length);
	arena->base = NULL;
}
