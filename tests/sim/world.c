#include "tests/sim/world.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* A second before milliseconds wrap in 32 bits. */
#define START_NS ((UINT64_C(1) << 32) * NS_PER_MS - NS_PER_S)

struct allocation {
	struct allocation *next;
	max_align_t data[];
};

struct world world;

static uint64_t random_state;
static struct allocation *allocations;
static struct sim_timer **heap;
static uint32_t heap_count;
static uint32_t heap_room;
static uint64_t timers_started;

void world_begin(uint64_t seed)
{
	world.now_ns = START_NS;
	world.thread = THREAD_LOOP;
	random_state = mix64(seed);
	heap_count = 0;
}

void world_end(void)
{
	while (allocations) {
		struct allocation *next = allocations->next;

		free(allocations);
		allocations = next;
	}
	free(heap);
	heap = NULL;
	heap_count = 0;
	heap_room = 0;
}

void *world_alloc(size_t bytes)
{
	struct allocation *allocation = calloc(1, sizeof(*allocation) + bytes);

	REQUIRE(allocation, "out of memory");
	allocation->next = allocations;
	allocations = allocation;
	return allocation->data;
}

static bool fires_before(const struct sim_timer *a, const struct sim_timer *b)
{
	return a->at_ns != b->at_ns ? a->at_ns < b->at_ns : a->order < b->order;
}

static void place(struct sim_timer *timer, uint32_t position)
{
	heap[position] = timer;
	timer->position = position;
}

/* Puts `timer` in the hole at `position`, or as far above or below it as it belongs. */
static void sift(struct sim_timer *timer, uint32_t position)
{
	for (; position > 1 && fires_before(timer, heap[position / 2]); position /= 2)
		place(heap[position / 2], position);
	for (uint32_t child; (child = 2 * position) <= heap_count; position = child) {
		if (child < heap_count && fires_before(heap[child + 1], heap[child]))
			child++;
		if (!fires_before(heap[child], timer))
			break;
		place(heap[child], position);
	}
	place(timer, position);
}

void sim_timer_start(struct sim_timer *timer, uint64_t at_ns)
{
	if (heap_count + 1 >= heap_room) {
		heap_room = MAX(2 * heap_room, 256);
		heap = reallocarray(heap, heap_room, sizeof(struct sim_timer *));
		REQUIRE(heap, "out of memory");
	}
	timer->at_ns = MAX(at_ns, world.now_ns);
	timer->order = timers_started++;
	sift(timer, sim_timer_is_running(timer) ? timer->position : ++heap_count);
}

void sim_timer_hasten(struct sim_timer *timer, uint64_t at_ns)
{
	if (!sim_timer_is_running(timer) || at_ns < timer->at_ns)
		sim_timer_start(timer, at_ns);
}

void sim_timer_stop(struct sim_timer *timer)
{
	struct sim_timer *last;

	if (!sim_timer_is_running(timer))
		return;
	last = heap[heap_count--];
	if (last != timer)
		sift(last, timer->position);
	timer->position = 0;
}

bool world_step(uint64_t limit_ns)
{
	struct sim_timer *timer = heap_count ? heap[1] : NULL;

	if (!timer || timer->at_ns > limit_ns) {
		world.now_ns = MAX(world.now_ns, limit_ns);
		return false;
	}
	sim_timer_stop(timer);
	world.now_ns = timer->at_ns;
	timer->fire(timer);
	return true;
}

void world_run_for(uint64_t duration_ns)
{
	const uint64_t limit_ns = world.now_ns + duration_ns;

	while (world_step(limit_ns))
		;
}

uint64_t random_bits(void)
{
	return random_next(&random_state);
}

uint32_t random_in(uint32_t low, uint32_t high)
{
	return low + (uint32_t)(random_bits() % ((uint64_t)high - low + 1));
}

uint64_t random_scale(uint64_t low, uint64_t high)
{
	const uint32_t doublings = 63 - (uint32_t)__builtin_clzll(high / low);
	const uint64_t floor = low << random_in(0, doublings);

	return floor + random_bits() % (MIN(2 * floor, high) - floor + 1);
}

bool chance(uint32_t percent)
{
	return percent && random_in(1, 100) <= percent;
}

static double elapsed_ms(void)
{
	return (double)(world.now_ns - START_NS) / (double)NS_PER_MS;
}

void world_trace(uint32_t machine, char kind, uint32_t network, const char *format, ...)
{
	va_list args;

	fprintf(stderr, "%12.4f [%u %c%u] ", elapsed_ms(), machine, kind, network);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
}

void world_fail(const char *format, ...)
{
	char message[768];
	const size_t used =
		(size_t)snprintf(message, sizeof(message), "at %.4f ms: ", elapsed_ms());
	va_list args;

	va_start(args, format);
	vsnprintf(message + used, sizeof(message) - used, format, args);
	va_end(args);
	if (world.on_failure)
		world.on_failure(message);
	fprintf(stderr, "%s\n", message);
	abort();
}
