#include "tests/verbs/rig.h"

#include <poll.h>

#include "transport/device/verbs/verbs.h"

static struct rig rigs[3];
static uint32_t descriptors_at_start;

/* The devices of a test that failed are abandoned, with their threads asleep. */
void rigs_begin(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(rigs); i++)
		rigs[i].device = NULL;
	mock_reset();
	descriptors_at_start = test_open_descriptors();
}

void rigs_end(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(rigs); i++)
		if (rigs[i].device)
			rig_close(&rigs[i]);
	if (mock.violation[0])
		test_fail(__FILE__, __LINE__, "%s", mock.violation);
	CHECK_EQ(mock.objects, 0);
	CHECK_EQ(test_open_descriptors(), descriptors_at_start);
}

union netaddr rig_address(const char *text)
{
	union netaddr address;
	struct host_port name;

	CHECK_EQ(host_port_parse(text, &name, NULL), 0);
	CHECK(netaddr_from_literal(&name, &address));
	return address;
}

static int start(struct rig *rig)
{
	struct queue_config config = { .tx_depth = RIG_TX_DEPTH,
				       .rx_depth = RIG_RX_DEPTH,
				       .inline_size = 128,
				       .rx_pool = &rig->pool,
				       .log = &rig->log };
	int result = rx_pool_init(&rig->pool, rig->slot_memory, RIG_SLOTS,
				  rig->device->caps.rx_slot_size);

	if (result == 0)
		result = BLOCKING(rig, register_memory, rig, sizeof(*rig), true, &rig->arena);
	if (result < 0) {
		rig->error = (struct udg_error){ "the rig has no memory" };
		return result;
	}
	config.arena = rig->arena;
	return BLOCKING(rig, start, &config, &rig->error);
}

int rig_try(struct rig **rig, const char *host, struct device_config config)
{
	struct rig *made = rigs;
	int result;

	while (made->device)
		CHECK(++made < rigs + ARRAY_SIZE(rigs));
	*rig = memset(made, 0, offsetof(struct rig, slot_memory));
	for (size_t i = 0; i < sizeof(made->payload); i++)
		made->payload[i] = (uint8_t)i;
	if (host)
		config.bind = rig_address(host);
	config.clock.virtual_ns = &made->now_ns;
	result = verbs_device_open(&config, &made->device, &made->error);
	if (result < 0)
		return result;
	result = start(made);
	made->qp = mock.qp;
	if (result < 0)
		rig_close(made);
	return result;
}

struct rig *rig_open(const char *host, struct device_config config)
{
	struct rig *rig;

	if (rig_try(&rig, host, config) < 0)
		test_fail(__FILE__, __LINE__, "%s", rig->error.message);
	return rig;
}

void rig_close(struct rig *rig)
{
	OP0(rig, shutdown);
	CHECK_EQ(BLOCKING0(rig, destroy_queues), 0);
	BLOCKING(rig, destroy_path, &rig->path);
	if (rig->arena.handle)
		BLOCKING(rig, deregister_memory, &rig->arena);
	BLOCKING0(rig, destroy);
	rx_pool_fini(&rig->pool);
	rig->device = NULL;
}

void rig_run_command(struct rig *rig)
{
	rig->commands++;
	BLOCKING0(rig, run_command);
}

void rig_aim(struct rig *rig)
{
	const struct route route = { .address = { .gid = { 0x20, 0x01, 0x0d, 0xb8, [15] = 9 },
						  .qpn = MOCK_FOREIGN_QPN,
						  .lid = MOCK_FOREIGN_LID,
						  .flags = FABRIC_HAS_GID } };

	BLOCKING(rig, destroy_path, &rig->path);
	CHECK_EQ(BLOCKING(rig, create_path, &route, &rig->path), 0);
}

struct tx_desc rig_desc(struct rig *rig, uint32_t length, uint32_t flags)
{
	if (!rig->path.handle)
		rig_aim(rig);
	return (struct tx_desc){
		.path = &rig->path, .data = rig->payload, .length = length, .flags = flags
	};
}

void rig_send(struct rig *rig, uint32_t count)
{
	struct tx_desc descs[RIG_TX_DEPTH];
	int error = 0;

	for (uint32_t i = 0; i < count; i++)
		descs[i] = rig_desc(rig, 88, i + 1 == count ? TX_SIGNALLED : 0);
	CHECK_EQ(OP(rig, post_send, descs, count, rig->next_id, &error), count);
	rig->next_id += count;
}

void rig_deliver(struct rig *rig, uint32_t count)
{
	const struct mock_packet packet = { .source_qpn = MOCK_FOREIGN_QPN,
					    .source_lid = MOCK_FOREIGN_LID,
					    .length = 100 };

	for (uint32_t i = 0; i < count; i++)
		CHECK(mock_deliver(rig->qp, &packet));
}

int rig_receive(struct rig *rig)
{
	return OP(rig, poll_receive, rig->trains, RIG_SLOTS);
}

uint32_t rig_free_slots(const struct rig *rig)
{
	uint32_t count = 0;

	for (const struct rx_slot *slot = rig->pool.free; slot; slot = slot->next_free)
		CHECK_LE(++count, RIG_SLOTS);
	return count;
}

static bool becomes_readable(int fd, int timeout_ms)
{
	struct pollfd watched = { .fd = fd, .events = POLLIN };

	return poll(&watched, 1, timeout_ms) == 1;
}

bool fd_is_readable(int fd)
{
	return becomes_readable(fd, 0);
}

void rig_port_event(struct rig *rig, enum ibv_event_type type, int port)
{
	mock_async_event(rig->qp->context,
			 (struct ibv_async_event){ .element.port_num = port, .event_type = type });
}

static bool next_event(struct rig *rig, struct device_event *event)
{
	while (OP(rig, next_event, event)) {
		if (event->type != DEVICE_EVENT_UPKEEP)
			return true;
		CHECK_EQ(CONTROL0(rig, upkeep), 0);
	}
	return false;
}

struct device_event rig_await_event(struct rig *rig)
{
	struct device_event event;

	REPEAT_UNTIL(becomes_readable(rig->device->event_fd, 100) && next_event(rig, &event),
		     (void)0);
	return event;
}

bool rig_has_event(struct rig *rig)
{
	struct device_event event;

	return next_event(rig, &event);
}

static struct device_event await_answer(struct rig *rig, uint64_t token)
{
	const struct device_event event = rig_await_event(rig);

	CHECK_EQ(event.type, DEVICE_EVENT_RESOLVED);
	CHECK_EQ(event.token, token);
	return event;
}

struct device_event rig_resolve(struct rig *rig, const union netaddr *name)
{
	struct route route;

	CHECK_EQ(OP(rig, resolve, name, 1000, &route), 0);
	return await_answer(rig, 1000);
}

struct device_event rig_join(struct rig *rig, const char *group, uint64_t token)
{
	const union netaddr name = rig_address(group);
	struct route route;

	CHECK_EQ(OP(rig, join, &name, token, &route), 0);
	return await_answer(rig, token);
}

int rig_drain(struct rig *rig)
{
	int result;

	for (int turn = 0; (result = CONTROL0(rig, drain)) == -EINPROGRESS; turn++) {
		CHECK_LE(turn, 10);
		rig_receive(rig);
		rig_has_event(rig);
		rig->now_ns += NS_PER_MS;
	}
	return result;
}

struct parked_queue *rig_rebuild(struct rig *rig)
{
	struct parked_queue *parked;

	CHECK_EQ(CONTROL(rig, rebuild, &parked), 0);
	rig->qp = mock.qp;
	return parked;
}

void rig_dispose(struct rig *rig, struct parked_queue *parked)
{
	CHECK_EQ(BLOCKING(rig, destroy_parked, parked), 0);
	OP(rig, release_parked, parked);
}
