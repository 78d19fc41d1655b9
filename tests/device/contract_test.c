/* What device.h promises, on the bare device and again through a fault device with no faults. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "tests/device/rig.h"

#define CONTRACT_TEST(name)                                                                        \
	static void name##_with(const struct rig_options *options);                                \
	RIG_TEST(name)                                                                             \
	{                                                                                          \
		name##_with(&(struct rig_options){ 0 });                                           \
		rigs_close();                                                                      \
		name##_with(&(struct rig_options){ .fault = "" });                                 \
	}                                                                                          \
	static void name##_with(const struct rig_options *options)

static bool same_place(const struct fabric_address *a, const struct fabric_address *b)
{
	return a->qpn == b->qpn && (!(a->flags & b->flags & FABRIC_HAS_GID) ||
				    memcmp(a->gid, b->gid, sizeof(a->gid)) == 0);
}

static void check_exchange(struct rig *from, const struct device_path *path, struct rig *to)
{
	const uint32_t expected = to->received + 8;
	const uint64_t good = from->outcomes[TX_STATUS_OK] + (from->head - from->tail);

	rig_post(from, path, 8, 64);
	TURN_UNTIL(to->received == expected && from->tail == from->head);
	CHECK_EQ(from->outcomes[TX_STATUS_OK], good + 8);
	CHECK_EQ(to->numbers[expected - 1], from->head - 1);
}

CONTRACT_TEST(packets_of_every_size_arrive_whole_and_in_order)
{
	struct rig *a = rig_open(options);
	struct rig *b = rig_open(options);
	const struct device_path *path = rig_path(a, b);
	const uint32_t lengths[] = {
		8, 64, 64, 64, 9, 64, 0, 129, 129, path->mtu, path->mtu, 1000
	};
	uint64_t bytes = 0;

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
		bytes += rig_prepare(a, path, lengths[i])->length;
	rig_post_prepared(a, ARRAY_SIZE(lengths));
	TURN_UNTIL(b->received == ARRAY_SIZE(lengths) && a->tail == a->head);
	CHECK_EQ(a->outcomes[TX_STATUS_OK], ARRAY_SIZE(lengths));
	CHECK_EQ(b->received_bytes, bytes);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
		CHECK_EQ(b->numbers[i], lengths[i] ? i : 0);
}

CONTRACT_TEST(one_post_serves_many_destinations)
{
	struct rig *a = rig_open(options);
	struct rig *others[] = { rig_open(options), rig_open(options) };
	const struct device_path *paths[] = { rig_path(a, others[0]), rig_path(a, others[1]) };

	for (uint32_t i = 0; i < RIG_DEPTH; i++)
		rig_prepare(a, paths[i % 2], 64);
	rig_post_prepared(a, RIG_DEPTH);
	TURN_UNTIL(others[0]->received + others[1]->received == RIG_DEPTH);
	for (uint32_t i = 0; i < RIG_DEPTH; i++)
		CHECK_EQ(others[i % 2]->numbers[i / 2], i);
}

static void check_reply(const struct rig_options *options)
{
	struct rig *a = rig_open(options);
	struct rig *b = rig_open(options);

	/* What a slot held before must not show through, least of all in the address family. */
	for (uint32_t i = 0; i < b->arena.rx_pool.slot_count; i++)
		memset(b->arena.rx_pool.slots[i].data, 0x66, 64);
	check_exchange(a, rig_path(a, b), b);
	CHECK(same_place(&b->last_train.source, &a->device->identity.address));
	CHECK_EQ(b->last_train.group, 0);
	check_exchange(b, rig_path_by_route(b, &(struct route){ .address = b->last_train.source }),
		       a);
}

CONTRACT_TEST(stale_bytes_in_a_receive_slot_do_not_change_the_source)
{
	struct rig_options over_ipv6 = *options;

	check_reply(options);
	over_ipv6.bind = test_address6();
	if (over_ipv6.bind)
		check_reply(&over_ipv6);
}

CONTRACT_TEST(a_name_resolves_to_the_queue_pair_behind_it)
{
	struct rig *a = rig_open(options);
	struct rig *b = rig_open(options);
	struct route route;
	const int result = DEVICE_CALL(a, resolve, &b->device->identity.bound, 7, &route);

	CHECK_GE(result, 0);
	if (result == 0) {
		TURN_UNTIL(a->events[DEVICE_EVENT_RESOLVED] == 1);
		CHECK_EQ(a->last_event.token, 7);
		CHECK_EQ(a->last_event.error, 0);
		route = a->last_event.route;
	}
	CHECK(same_place(&route.address, &b->device->identity.address));
	check_exchange(a, rig_path_by_route(a, &route), b);
}

CONTRACT_TEST(gathered_parts_arrive_as_one_packet)
{
	struct rig *a = rig_open(options);
	struct rig *b = rig_open(options);
	const struct device_path *path = rig_path(a, b);
	static uint8_t lent[3][600];
	struct tx_extra extras[3];
	struct device_region region;

	CHECK_GE(a->device->limits.max_parts, 2);
	CHECK_EQ(DEVICE_CALL(a, register_memory, lent, sizeof(lent), false, &region), 0);
	for (size_t i = 0; i < ARRAY_SIZE(extras); i++) {
		struct tx_desc *desc = rig_prepare(a, path, 24);

		test_payload_fill(lent[i], sizeof(lent[i]), i);
		extras[i] = (struct tx_extra){ .part_count = 2,
					       .parts = { { &lent[i][24], 76, region.key },
							  { &lent[i][100], 500, region.key } } };
		desc->flags |= TX_GATHER;
		desc->extra = &extras[i];
	}
	rig_post_prepared(a, 3);
	TURN_UNTIL(b->received == 3 && a->tail == a->head);
	CHECK_EQ(b->received_bytes, sizeof(lent));
	DEVICE_CALL(a, deregister_memory, &region);
}

CONTRACT_TEST(a_probe_completes_and_is_never_received)
{
	struct rig *a = rig_open(options);

	rig_probe(a);
	TURN_UNTIL(a->outcomes[TX_STATUS_OK] == 1);
	rigs_linger();
	CHECK_EQ(a->received + a->rx_errors, 0);
}

CONTRACT_TEST(as_many_packets_as_rx_depth_says_can_wait_unpolled)
{
	struct rig *a = rig_open(options);
	struct rig *b = rig_open(options);
	const struct device_path *path = rig_path(a, b);
	const uint32_t depth = b->device->limits.rx_depth;

	for (uint32_t i = 0; i < depth; i++) {
		rig_post(a, path, 1, path->mtu);
		REPEAT_UNTIL(a->tail == a->head, rig_poll_send(a));
	}
	TURN_UNTIL(b->received == depth);
}

CONTRACT_TEST(a_held_slot_is_not_written_again)
{
	struct rig *a = rig_open(options);
	struct rig *b = rig_open(options);
	const struct device_path *path = rig_path(a, b);
	struct rx_train held;
	uint64_t number;

	rig_post(a, path, 1, 64);
	REPEAT_UNTIL(b->received == 1, rig_poll_receive(b));
	held = b->last_train;
	buffer_get(held.buffer);
	for (uint32_t i = 0; i < 80; i++)
		check_exchange(a, path, b);
	CHECK(test_payload_check(held.data, held.length, &number));
	CHECK_EQ(number, 0);
	buffer_put(held.buffer);
}

CONTRACT_TEST(a_wake_up_fires_once_and_only_when_armed)
{
	struct rig *a = rig_open(options);
	struct rig *b = rig_open(options);
	const struct device_path *path = rig_path(a, b);

	CHECK(fcntl(b->device->wake_fd, F_GETFD) & FD_CLOEXEC);
	check_exchange(a, path, b);
	CHECK(!rig_wakes(b, 0));
	for (uint32_t round = 0; round < 3; round++) {
		CHECK_EQ(DEVICE_CALL(b, arm, WAKE_RECEIVE), 0);
		CHECK_EQ(rig_poll_receive(b), 0);
		CHECK(!rig_wakes(b, 0));
		rig_post(a, path, 1, 64);
		CHECK(rig_wakes(b, TEST_PATIENCE_MS));
		CHECK(DEVICE_DO(b, take_wakeups) & WAKE_RECEIVE);
		CHECK(!rig_wakes(b, 0));
		TURN_UNTIL(b->received == a->head);
	}
}

CONTRACT_TEST(a_drained_queue_flushes_until_a_reset_that_keeps_its_number)
{
	struct rig *a = rig_open(options);
	struct rig *b = rig_open(options);
	const struct device_path *path = rig_path(a, b);
	const struct device_path *back = rig_path(b, a);

	CHECK_EQ(rig_state(a).qp, QP_STATE_READY);
	CHECK(rig_state(a).port_up);
	CHECK_EQ(CONTROL_DO(a, refresh), REFRESH_UNCHANGED);
	rig_drain(a);
	CHECK_EQ(rig_state(a).qp, QP_STATE_ERROR);
	CHECK_EQ(CONTROL_DO(a, reset), 0);
	CHECK_EQ(rig_state(a).qp, QP_STATE_READY);
	check_exchange(a, path, b);
	check_exchange(b, back, a);
}

CONTRACT_TEST(a_rebuilt_queue_keeps_its_name_its_paths_and_its_descriptor)
{
	struct rig *a = rig_open(options);
	struct rig *b = rig_open(options);
	const struct device_path *path = rig_path(a, b);
	const uint16_t port = netaddr_port(&a->device->identity.bound);
	const int wake_fd = a->device->wake_fd;

	check_exchange(a, path, b);
	CHECK_EQ(DEVICE_CALL(a, arm, WAKE_RECEIVE), 0);
	rig_rebuild(a);
	CHECK_EQ(netaddr_port(&a->device->identity.bound), port);
	CHECK_EQ(a->device->wake_fd, wake_fd);
	rig_probe(a);
	TURN_UNTIL(a->tail == a->head);
	check_exchange(a, path, b);
	CHECK_EQ(DEVICE_CALL(a, arm, WAKE_RECEIVE), 0);
	rig_post(b, rig_path(b, a), 1, 64);
	CHECK(rig_wakes(a, TEST_PATIENCE_MS));
	TURN_UNTIL(a->received == 1);
}

CONTRACT_TEST(a_member_hears_its_own_groups_until_it_leaves)
{
	const struct test_name first = test_group();
	const struct test_name second = test_group();
	struct rig *a = rig_open(options);
	struct rig *b = rig_open(options);
	const struct device_path *to_first = rig_join(a, first.text, 1);
	const struct device_path *to_second = rig_join(a, second.text, 2);

	rig_join(b, first.text, 11);
	rig_post(a, to_second, 1, 64);
	check_exchange(a, to_first, b);
	CHECK_EQ(b->last_train.group, 11);
	CHECK(same_place(&b->last_train.source, &a->device->identity.address));
	TURN_UNTIL(a->tail == a->head);
	rig_reset(b);
	check_exchange(a, to_first, b);
	rig_rebuild(b);
	check_exchange(a, to_first, b);
	b->last_event.token = 0;
	rig_join(b, first.text, 11); /* which replaces the membership, and adds none */
	check_exchange(a, to_first, b);
	DEVICE_CALL(b, cancel, 11);
	rig_post(a, to_first, 1, 64);
	rigs_linger();
	CHECK_EQ(b->received, 32);
}

CONTRACT_TEST(a_group_wakes_its_members)
{
	const struct test_name group = test_group();
	struct rig *a = rig_open(options);
	struct rig *b = rig_open(options);
	const struct device_path *path = rig_join(a, group.text, 1);

	CHECK_EQ(DEVICE_CALL(b, arm, WAKE_RECEIVE), 0);
	rig_join(b, group.text, 1);
	rig_post(a, path, 1, 64);
	CHECK(rig_wakes(b, TEST_PATIENCE_MS));
	CHECK(DEVICE_DO(b, take_wakeups) & WAKE_RECEIVE);
	CHECK_EQ(rig_poll_receive(b), 1);
}

RIG_TEST(a_port_is_refused_while_in_use_and_free_after_shutdown)
{
	struct rig *a = rig_open(NULL);
	struct device_config config = a->config;
	struct device *second;
	struct udg_error error;

	config.port = netaddr_port(&a->device->identity.bound);
	rig_rebuild(a);
	CHECK_EQ(rig_open_device(&config, &second, &error), -EADDRINUSE);
	CHECK_CONTAINS(error.message, "in use");
	a->config = config;
	CHECK_EQ(rig_reopen(a), 0);
}

CONTRACT_TEST(a_closed_device_leaves_no_descriptor_behind)
{
	uint32_t before;

	rig_open(options); /* rdma-core keeps some of its own from the first use on */
	before = test_open_descriptors();
	for (uint32_t i = 0; i < 2; i++) {
		struct rig *rig = rig_open(options);

		rig_join(rig, test_group().text, 1);
		CHECK_EQ(DEVICE_CALL(rig, arm, WAKE_RECEIVE | WAKE_SEND), 0);
		rig_rebuild(rig);
		rig_close(rig);
	}
	CHECK_EQ(test_open_descriptors(), before);
}
