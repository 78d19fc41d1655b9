/* The fault device's operations: each one as the faults in force would have it. */
#include "transport/device/fault/fault.h"

#include <errno.h>
#include <stdlib.h>

#include "transport/device/fault/control.h"
#include "transport/support/error.h"

#define DEAFENING_FAULTS                                                                           \
	(FAULT_BIT(FAULT_QP_ERROR) | FAULT_BIT(FAULT_CQ_ERROR) | FAULT_BIT(FAULT_PORT_DOWN))

/* Ends an operation with its result. */
static int leave(struct fault_device *fault, int result)
{
	fault_device_leave(fault);
	return result;
}

/* Every BLOCKING operation begins here, so that a firmware-hang holds it up. */
static struct fault_device *await_firmware(struct device *device)
{
	struct fault_device *fault = to_fault(device);

	fault_plan_await_firmware(fault->plan);
	return fault;
}

static int fault_start(struct device *device, const struct queue_config *config,
		       struct udg_error *error)
{
	struct fault_device *fault = await_firmware(device);
	struct queue_config inner_config = *config;
	int result;

	if (fault_queue_start(&fault->queue, config->tx_depth, config->log) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	inner_config.arena = fault_region_inner(&config->arena);
	result = fault->inner->ops->start(fault->inner, &inner_config, error);
	if (result < 0) {
		fault_queue_fini(&fault->queue);
		return result;
	}
	fault_device_mirror(fault);
	device->limits = fault->inner->limits;
	device->note = fault->inner->note;
	fault->queue.feed->depth = device->limits.tx_depth;
	fault->line_requested = atomic_load(&fault->plan->needs_delay_line);
	if (fault->line_requested)
		delay_line_allocate(&fault->queue.line);
	/* The schedule belongs to the loop's thread, so ask for a turn in which to read it. */
	device->deadline_ns = 0;
	return 0;
}

static uint32_t fault_post_send(struct device *device, const struct tx_desc *descs, uint32_t count,
				uint64_t first_id, int *error)
{
	struct fault_device *fault = to_fault(device);
	uint32_t taken = 0;

	if (fault_device_enter(fault) && fault->queue.feed->error != -ENODEV) {
		taken = fault_queue_add(&fault->queue, descs, count, first_id);
		lost_event_posted(&fault->lost_event);
		/* These sends may be the first data, and so have started a fault. */
		if (fault_device_enter(fault))
			fault_queue_pump(&fault->queue);
		if (taken < count)
			*error = -ENOMEM;
	} else {
		*error = -ENODEV;
	}
	fault_device_leave(fault);
	return taken;
}

static bool loses_event(struct fault_device *fault)
{
	return unlikely(fault_is_active(fault->plan, FAULT_EVENT_LOST)) &&
	       lost_event_hides(&fault->lost_event, fault_queue_has_completions(&fault->queue),
				clock_now(fault->plan->clock));
}

static int fault_poll_send(struct device *device, struct tx_completion *completions, uint32_t max)
{
	struct fault_device *fault = to_fault(device);
	struct fault_queue *queue = &fault->queue;

	if (!fault_device_enter(fault))
		return leave(fault, -ENODEV);
	if (fault_is_active(fault->plan, FAULT_CQ_ERROR))
		return leave(fault, -EOVERFLOW);
	fault_queue_pump(queue);
	(void)feed_reap(queue->feed);
	if (queue->feed->error)
		return leave(fault, queue->feed->error);
	if (fault_device_holds_cqes(fault) || loses_event(fault))
		return leave(fault, 0);
	return leave(fault, (int)fault_queue_take_completions(queue, completions, max));
}

static void look_for_first_data(struct fault_device *fault, const struct rx_train *trains,
				int count)
{
	struct fault_plan *plan = fault->plan;

	for (int i = 0; i < count && plan->schedule.waits_for_data; i++)
		if (!(trains[i].flags & RX_ERROR) &&
		    fault_queue_is_data(&fault->queue, trains[i].data, trains[i].length))
			fault_plan_first_data(plan);
}

static int fault_poll_receive(struct device *device, struct rx_train *trains, uint32_t max)
{
	struct fault_device *fault = to_fault(device);
	int count;

	if (!fault_device_enter(fault))
		return leave(fault, -ENODEV);
	lost_event_passed_over(&fault->lost_event);
	count = fault->inner->ops->poll_receive(fault->inner, trains, max);
	fault->discarding = count > 0 && ((fault->shown & DEAFENING_FAULTS) || fault->gid_missing);
	if (fault->discarding)
		return leave(fault, 0);
	look_for_first_data(fault, trains, count);
	return leave(fault, count);
}

static int fault_arm(struct device *device, uint32_t wake_flags)
{
	struct fault_device *fault = to_fault(device);

	if (!fault_device_enter(fault))
		return leave(fault, -ENODEV);
	if (wake_flags & WAKE_SEND)
		fault->send_armed = true;
	if ((wake_flags & WAKE_SEND) && fault_is_active(fault->plan, FAULT_EVENT_LOST)) {
		lost_event_armed(&fault->lost_event);
		wake_flags &= ~(uint32_t)WAKE_SEND;
	}
	return leave(fault, fault->inner->ops->arm(fault->inner, wake_flags));
}

static uint32_t fault_take_wakeups(struct device *device)
{
	struct fault_device *fault = to_fault(device);
	uint32_t fired = fault->inner->ops->take_wakeups(fault->inner);

	if (fault_device_enter(fault) && fault_device_wakeup_is_due(fault))
		fired |= WAKE_SEND;
	if (fired & WAKE_SEND)
		fault->send_armed = false;
	if (lost_event_is_noticed(&fault->lost_event, fired & WAKE_SEND)) {
		fault->send_armed = false; /* the wake-up that was lost has used it up */
		fault_device_cure(fault, FAULT_CURE_POLL);
	}
	fault_device_leave(fault);
	return fired;
}

static bool fault_next_event(struct device *device, struct device_event *event)
{
	struct fault_device *fault = to_fault(device);
	const bool alive = fault_device_enter(fault);
	bool found = fault_device_take_event(fault, event);

	/* A dead device says nothing more, but the inner one's descriptor has to go quiet. */
	while (!found && fault->inner->ops->next_event(fault->inner, event))
		found = alive;
	fault_device_leave(fault);
	return found;
}

static int fault_resolve(struct device *device, const union netaddr *name, uint64_t token,
			 struct route *route)
{
	struct fault_device *fault = to_fault(device);

	if (!fault_device_enter(fault))
		return leave(fault, -ENODEV);
	return leave(fault, fault->inner->ops->resolve(fault->inner, name, token, route));
}

static int fault_join(struct device *device, const union netaddr *group, uint64_t token,
		      struct route *route)
{
	struct fault_device *fault = to_fault(device);

	if (!fault_device_enter(fault))
		return leave(fault, -ENODEV);
	return leave(fault, fault->inner->ops->join(fault->inner, group, token, route));
}

static void fault_cancel(struct device *device, uint64_t token)
{
	struct device *inner = to_fault(device)->inner;

	inner->ops->cancel(inner, token);
}

static int fault_create_path(struct device *device, const struct route *route,
			     struct device_path *path)
{
	struct fault_device *fault = await_firmware(device);

	return atomic_load(&fault->dead) ? -ENODEV
					 : fault_path_create(&fault->handles, route, path);
}

static void fault_destroy_path(struct device *device, struct device_path *path)
{
	fault_path_destroy(&await_firmware(device)->handles, path);
}

static int fault_register_memory(struct device *device, const void *address, size_t length,
				 bool writable, struct device_region *region)
{
	struct fault_device *fault = await_firmware(device);

	if (atomic_load(&fault->dead))
		return -ENODEV;
	return fault_region_create(&fault->handles, atomic_load(&fault->plan->registration_limit),
				   address, length, writable, region);
}

static void fault_deregister_memory(struct device *device, const struct device_region *region)
{
	fault_region_destroy(&await_firmware(device)->handles, region);
}

static int fault_destroy_parked(struct device *device, struct parked_queue *parked)
{
	struct device *inner = await_firmware(device)->inner;
	const struct feed *feed = (void *)parked;

	return inner->ops->destroy_parked(inner, feed->parked);
}

static void fault_release_parked(struct device *device, struct parked_queue *parked)
{
	struct device *inner = to_fault(device)->inner;
	struct feed *feed = (void *)parked;

	inner->ops->release_parked(inner, feed->parked);
	feed_abandon(feed);
	feed_destroy(feed);
}

static void fault_shutdown(struct device *device)
{
	struct fault_device *fault = to_fault(device);

	fault->inner->ops->shutdown(fault->inner);
	/* One that was never used may be shut down on a helper thread. */
	if (fault->is_adopted && fault->plan->deadline_ns == &device->deadline_ns)
		fault->plan->deadline_ns = NULL;
	device->deadline_ns = TIME_NEVER;
}

static int fault_destroy_queues(struct device *device)
{
	struct device *inner = await_firmware(device)->inner;

	return inner->ops->destroy_queues(inner);
}

static void fault_destroy(struct device *device)
{
	struct fault_device *fault = await_firmware(device);

	feed_destroy(fault->next_feed);
	fault_queue_fini(&fault->queue);
	fault_handles_fini(&fault->handles);
	fault->inner->ops->destroy(fault->inner);
	fault_plan_put(fault->plan);
	free(fault);
}

/* While the wrapper hides completions, the adapter's rings would tell another story. */
static struct udg_adapter_state inspect(struct device *device)
{
	struct fault_device *fault = to_fault(device);

	if (!fault->inner->ops->inspect || fault_device_holds_cqes(fault))
		return (struct udg_adapter_state){ .finding = UDG_FINDING_NONE };
	return fault->inner->ops->inspect(fault->inner);
}

static void distrust_direct(struct device *device)
{
	struct device *inner = to_fault(device)->inner;

	inner->ops->distrust_direct(inner);
}

static const struct device_ops fault_ops = {
	.inspect = inspect,
	.distrust_direct = distrust_direct,
	.start = fault_start,
	.post_send = fault_post_send,
	.poll_send = fault_poll_send,
	.poll_receive = fault_poll_receive,
	.arm = fault_arm,
	.take_wakeups = fault_take_wakeups,
	.next_event = fault_next_event,
	.resolve = fault_resolve,
	.join = fault_join,
	.cancel = fault_cancel,
	.create_path = fault_create_path,
	.destroy_path = fault_destroy_path,
	.register_memory = fault_register_memory,
	.deregister_memory = fault_deregister_memory,
	.run_command = fault_run_command,
	.upkeep = fault_upkeep,
	.query = fault_query,
	.refresh = fault_refresh,
	.resume = fault_resume,
	.drain = fault_drain,
	.reset = fault_reset,
	.rebuild = fault_rebuild,
	.destroy_parked = fault_destroy_parked,
	.release_parked = fault_release_parked,
	.shutdown = fault_shutdown,
	.destroy_queues = fault_destroy_queues,
	.destroy = fault_destroy,
};

int fault_device_open(struct fault_plan *plan, device_open_fn *open,
		      const struct device_config *config, struct device **device,
		      struct udg_error *error)
{
	struct fault_device *fault;
	int result;

	fault_plan_await_firmware(plan);
	if (clock_now(plan->clock) < atomic_load(&plan->gone_until_ns))
		return error_set(error, -ENODEV, "the device is gone; wait for it to return");
	fault = calloc(1, sizeof(*fault));
	if (!fault)
		return error_set(error, -ENOMEM, "out of memory");
	result = open(config, &fault->inner, error);
	if (result < 0) {
		free(fault);
		return result;
	}
	fault->device = *fault->inner;
	fault->device.ops = &fault_ops;
	fault->device.self = &fault->self;
	fault->self.mtu = fault->device.caps.mtu;
	fault->plan = fault_plan_get(plan);
	fault_handles_init(&fault->handles, fault->inner);
	fault_queue_init(&fault->queue, plan, &fault->handles, config->flags & UDG_RAW);
	*device = &fault->device;
	return 0;
}
