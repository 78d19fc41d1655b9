/*
 * Every call that the device makes for memory, a descriptor, a thread, verbs or the CM fails once,
 * in turn. After each round rigs_end() finds nothing left behind and no rule broken.
 */
#include "tests/verbs/rig.h"
#include "transport/device/verbs/verbs.h"

/* Runs `round` with the first call failing, then the second, until it gets through untouched. */
static void fail_each_call(void (*round)(uint32_t skipped, int error, uint32_t flags),
			   uint32_t at_least)
{
	static const int errors[] = { ENOMEM, EIO };

	for (uint32_t way = 0; way < 4; way++) {
		uint32_t skipped = 0;

		do {
			rigs_begin();
			mock.fails_with_minus_one = way & 1;
			round(skipped++, errors[way & 1], way & 2 ? UDG_NO_SRQ : 0);
			rigs_end();
		} while (mock_failure_was_hit());
		CHECK_GE(skipped, at_least);
	}
}

static void open_and_close(uint32_t skipped, int error, uint32_t flags)
{
	struct rig *rig;
	int result;

	mock_fail_after(skipped, error);
	result = rig_try(&rig, flags ? NULL : ROCE_HOST, WITH(.flags = flags));
	CHECK_LE(result, 0);
	if (result < 0)
		CHECK(rig->error.message[0] && !strchr(rig->error.message, '\n'));
	if (error == ENOMEM) /* which must never send `auto` to udp */
		CHECK(result != -ENXIO);
}

TEST(open_and_close_survive_the_failure_of_each_call)
{
	fail_each_call(open_and_close, 40);
}

static void open_without_descriptors(uint32_t skipped, int error, uint32_t flags)
{
	struct udg_error failure;
	struct device *device;

	mock_fail_after(skipped + 1, error == EIO ? ENFILE : EMFILE); /* the first is for memory */
	if (verbs_device_open(&WITH(.flags = flags), &device, &failure) == 0) {
		CHECK(device->caps.resolves_names);
		device->ops->destroy(device);
	} else if (!strstr(failure.message, "memory")) {
		CHECK_CONTAINS(failure.message, "ulimit -n");
	}
}

TEST(a_lack_of_descriptors_is_named_and_never_worked_around)
{
	fail_each_call(open_without_descriptors, 30);
}

static void try_rebuild(struct rig *rig)
{
	const uint32_t qpn = rig->device->identity.address.qpn;
	struct parked_queue *parked;

	if (CONTROL(rig, rebuild, &parked) == 0) {
		rig->qp = mock.qp;
		rig_dispose(rig, parked);
	} else {
		CHECK_EQ(rig->device->identity.address.qpn, qpn);
	}
}

static void recover(uint32_t skipped, int error, uint32_t flags)
{
	struct rig *rig = rig_open(IB_HOST, WITH(.flags = flags));
	struct device_state state;
	int refreshed;

	CHECK_EQ(rig_join(rig, "239.1.1.1:1", 1).error, 0);
	CHECK_EQ(rig_join(rig, "239.1.1.2:1", 2).error, 0);
	rig_send(rig, 5);
	mock_fail_send(rig->qp);
	rig_deliver(rig, 5);
	CHECK_EQ(OP(rig, arm, WAKE_RECEIVE), 0);
	mock_port(MOCK_IB, 1)->pkeys[2] = 0;
	mock_port(MOCK_IB, 1)->pkeys[4] = 0xffff;
	mock_set_gid(mock_port(MOCK_IB, 1), 0, "fec0::a:1", IBV_GID_TYPE_IB);

	mock_fail_after(skipped, error);
	CONTROL(rig, query, &state);
	CONTROL0(rig, resume);
	rig_drain(rig);
	CONTROL0(rig, reset);
	rig_drain(rig);
	try_rebuild(rig);
	try_rebuild(rig);
	refreshed = CONTROL0(rig, refresh);
	mock_failure_was_hit();

	/* Whatever failed, the next attempt puts everything right. */
	CHECK_EQ(refreshed < 0 ? CONTROL0(rig, refresh) : refreshed, REFRESH_NEEDS_RESET);
	rig_dispose(rig, rig_rebuild(rig));
	CHECK_EQ(mock_qp_attr(rig->qp).pkey_index, 4);
	CHECK_EQ(mock_attached_groups(rig->qp), 2);
	CHECK_EQ(mock_posted_receives(rig->qp), RIG_RX_DEPTH);
	CHECK_EQ(rig_free_slots(rig), RIG_SLOTS - RIG_RX_DEPTH);
}

TEST(recovery_survives_the_failure_of_each_call)
{
	fail_each_call(recover, 50);
}

static void resolve_and_join(uint32_t skipped, int error, uint32_t flags)
{
	struct rig *a = rig_open(IB_HOST, WITH(.flags = flags));
	struct rig *b = rig_open(IB_HOST_2, DEFAULTS);
	const union netaddr group = rig_address("239.1.1.1:1");
	struct route route;

	mock_fail_after(skipped, error);
	if (OP(a, resolve, &b->device->identity.bound, 1, &route) == 0)
		CHECK(rig_await_event(a).error != -ENODEV);
	if (OP(a, join, &group, 2, &route) == 0) {
		const bool joined = rig_await_event(a).error == 0;

		CHECK_EQ(mock_attached_groups(a->qp), joined);
	}
	mock_failure_was_hit();
	CHECK_EQ(rig_resolve(a, &b->device->identity.bound).error, 0);
}

TEST(resolving_and_joining_survive_the_failure_of_each_call)
{
	fail_each_call(resolve_and_join, 15);
}

static void count_port(const struct udg_port_info *port, void *user)
{
	*(int *)user += port->device[0] != '\0';
}

static void list_ports(uint32_t skipped, int error, uint32_t flags)
{
	struct udg_error failure = { "" };
	int visited = 0;
	int result;

	(void)flags;
	mock_fail_after(skipped, error);
	result = udg_port_list(count_port, &visited, &failure);
	CHECK(result < 0 ? failure.message[0] != '\0' : result == visited);
}

TEST(listing_ports_survives_the_failure_of_each_call)
{
	fail_each_call(list_ports, 40);
}
