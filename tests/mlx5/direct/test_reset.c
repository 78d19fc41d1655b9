/* A RESET with completions unread, which libmlx5 does not purge from a CQ that mlx5dv opened. */
#include <stdlib.h>

#include "tests/support/test.h"
#include "transport/device/verbs/verbs.h"

enum {
	DEPTH = 16,
	ARENA_BYTES = 1 << 17
};

static void settle(struct device *device)
{
	struct device_state state;

	while (device->ops->query(device, &state) == DEVICE_NEEDS_COMMAND)
		device->ops->run_command(device);
}

static void fill_queue(struct device *device, uint64_t first_id)
{
	const struct tx_desc probe = { .path = device->self, .flags = TX_SIGNALLED };
	int error = 0;

	for (uint32_t i = 0; i < DEPTH; i++)
		CHECK_EQ(device->ops->post_send(device, &probe, 1, first_id + i, &error), 1);
	settle(device);
}

static void reset_with_completions_unread(uint32_t flags)
{
	uint8_t *arena = malloc(ARENA_BYTES);
	struct rx_pool pool;
	struct queue_config config = { .tx_depth = DEPTH, .rx_depth = DEPTH, .rx_pool = &pool };
	struct tx_completion completions[DEPTH];
	struct udg_error error;
	struct device *device;
	int result;

	CHECK_EQ(verbs_device_open(&(struct device_config){ .name = "mlx5_0", .flags = flags },
				   &device, &error),
		 0);
	CHECK_EQ(rx_pool_init(&pool, arena, DEPTH, device->caps.rx_slot_size), 0);
	CHECK_EQ(device->ops->register_memory(device, arena, ARENA_BYTES, true, &config.arena), 0);
	CHECK_EQ(device->ops->start(device, &config, &error), 0);
	fill_queue(device, 100);
	while ((result = device->ops->reset(device)) == DEVICE_NEEDS_COMMAND)
		device->ops->run_command(device);
	CHECK_EQ(result, 0);
	CHECK_EQ(device->ops->poll_send(device, completions, DEPTH), 0);
	fill_queue(device, 200);
	result = device->ops->poll_send(device, completions, DEPTH);
	CHECK(result > 0 && completions[result - 1].id == 200 + DEPTH - 1);

	device->ops->shutdown(device);
	CHECK_EQ(device->ops->destroy_queues(device), 0);
	device->ops->deregister_memory(device, &config.arena);
	device->ops->destroy(device);
	rx_pool_fini(&pool);
	free(arena);
}

TEST(reset_with_completions_unread_leaves_an_empty_working_queue)
{
	reset_with_completions_unread(0);
	reset_with_completions_unread(UDG_NO_DIRECT);
}
