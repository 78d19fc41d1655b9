/* Posting and completing sends, and the address handles that they use. */
#include "tests/verbs/rig.h"

static int post_one(struct rig *rig, struct tx_desc desc)
{
	int error = 0;

	OP(rig, post_send, &desc, 1, rig->next_id++, &error);
	return error;
}

static const struct mock_sent *last_sent(void)
{
	return &mock.sent[(mock.sent_count - 1) % MOCK_LOG_MAX];
}

static void check_bursts(bool has_wr_calls)
{
	struct tx_completion done[4];
	struct rig *rig;

	mock.has_wr_calls = has_wr_calls;
	rig = rig_open(IB_HOST, DEFAULTS);
	rig->next_id = UINT64_MAX - 9;
	rig_send(rig, 32);
	CHECK(mock.send_calls == 1 && mock.wr_calls == has_wr_calls);
	rig_send(rig, 96); /* longer than the chain */
	CHECK_EQ(mock.sent_count, 128);
	for (uint64_t i = 0; i < 128; i++) {
		const struct mock_sent *sent = &mock.sent[i];

		CHECK_EQ(sent->wr.wr_id, i - 10);
		CHECK_EQ(sent->wr.send_flags, i == 31 || i == 127 ? IBV_SEND_SIGNALED : 0);
		CHECK_EQ(sent->wr.wr.ud.remote_qpn, MOCK_FOREIGN_QPN);
		CHECK_EQ(sent->wr.wr.ud.remote_qkey, RDMA_UDP_QKEY);
		CHECK(sent->length == 88 && memcmp(sent->bytes, rig->payload, 64) == 0);
	}
	mock_complete_sends(rig->qp);
	CHECK_EQ(OP(rig, poll_send, done, 4), 2);
	CHECK(done[1].id == 117 && done[1].status == TX_STATUS_OK);
}

MOCK_TEST(a_burst_is_one_chained_post_with_consecutive_ids)
{
	check_bursts(false);
}

MOCK_TEST(a_burst_is_written_straight_to_a_provider_that_allows_it)
{
	check_bursts(true);
}

MOCK_TEST(a_direct_burst_stops_where_a_chained_one_would)
{
	struct tx_desc descs[50];
	struct rig *rig;
	int error = 0;

	mock.has_wr_calls = true;
	rig = rig_open(IB_HOST, DEFAULTS);
	for (size_t i = 0; i < ARRAY_SIZE(descs); i++)
		descs[i] = rig_desc(rig, 10, 0);
	mock_fail_after(0, EINVAL);
	CHECK_EQ(OP(rig, post_send, descs, 50, 0, &error), 0);
	CHECK_EQ(error, -EIO);

	descs[20].length = 0;
	descs[40].length = 2049;
	CHECK_EQ(OP(rig, post_send, descs, 50, 0, &error), 40);
	CHECK(error == -EINVAL && mock.sent_count == 40 && mock.wr_calls == 1);
	CHECK(mock.sent[20].length == 0 && mock.sent[39].wr.wr_id == 39);

	rig_send(rig, RIG_TX_DEPTH - 45);
	CHECK_EQ(OP(rig, post_send, descs, 20, 0, &error), 5);
	CHECK_EQ(error, -ENOBUFS);
}

MOCK_TEST(only_what_fits_is_sent_inline_and_only_in_a_short_post)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);

	CHECK_EQ(post_one(rig, rig_desc(rig, 128, 0)), 0);
	CHECK_EQ(last_sent()->wr.send_flags, IBV_SEND_INLINE);
	CHECK_EQ(post_one(rig, rig_desc(rig, 129, 0)), 0);
	CHECK_EQ(last_sent()->wr.send_flags, 0);
	rig_send(rig, 15);
	CHECK(last_sent()->wr.send_flags & IBV_SEND_INLINE);
	rig_send(rig, 16);
	CHECK(!(last_sent()->wr.send_flags & IBV_SEND_INLINE));
}

MOCK_TEST(gathered_immediate_and_empty_sends_leave_no_trace_on_the_next)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);
	const struct tx_extra extra = {
		.immediate = 0x01020304,
		.part_count = 3,
		.parts = { { "ab", 2, 5 }, { "", 0, 5 }, { "cd", 2, 5 } },
	};
	struct tx_desc desc = rig_desc(rig, 1, TX_GATHER | TX_IMMEDIATE);

	desc.extra = &extra;
	CHECK_EQ(post_one(rig, desc), 0);
	CHECK(last_sent()->length == 5 && memcmp(last_sent()->bytes, "\0abcd", 5) == 0);
	CHECK_EQ(last_sent()->wr.opcode, IBV_WR_SEND_WITH_IMM);
	CHECK_EQ(be32toh(last_sent()->wr.imm_data), 0x01020304);
	desc.length = 0;
	CHECK_EQ(post_one(rig, desc), 0);
	CHECK(last_sent()->length == 4 && memcmp(last_sent()->bytes, "abcd", 4) == 0);
	CHECK_EQ(post_one(rig, rig_desc(rig, 0, 0)), 0);
	CHECK(last_sent()->wr.num_sge == 0 && last_sent()->wr.opcode == IBV_WR_SEND);
	CHECK_EQ(post_one(rig, rig_desc(rig, 9, 0)), 0);
	CHECK(last_sent()->length == 9 && memcmp(last_sent()->bytes, rig->payload, 9) == 0);
}

MOCK_TEST(a_packet_over_the_mtu_is_refused_and_those_before_it_go)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);
	struct tx_desc descs[] = { rig_desc(rig, 2048, 0), rig_desc(rig, 2049, 0),
				   rig_desc(rig, 1, 0) };
	const struct tx_extra extra = { .part_count = 1, .parts = { { rig->payload, 2048, 5 } } };
	int error = 0;

	CHECK_EQ(OP(rig, post_send, descs, 3, 0, &error), 1);
	CHECK_EQ(error, -EINVAL);
	CHECK_EQ(mock.sent_count, 1);
	descs[2].flags = TX_GATHER;
	descs[2].extra = &extra;
	CHECK_EQ(post_one(rig, descs[2]), -EINVAL);
	rig_send(rig, 5);
	CHECK_EQ(mock.sent_count, 6);
}

MOCK_TEST(too_many_parts_and_a_full_queue_are_different_errors)
{
	const struct tx_extra extra = { .part_count = 2,
					.parts = { { "a", 1, 5 }, { "b", 1, 5 } } };
	struct tx_completion done;
	struct tx_desc desc;
	struct rig *rig;

	mock.devices[MOCK_IB].attr.max_sge = 2;
	rig = rig_open(IB_HOST, DEFAULTS);
	desc = rig_desc(rig, 1, TX_GATHER);
	desc.extra = &extra;
	CHECK_EQ(post_one(rig, desc), -EINVAL);
	rig_send(rig, RIG_TX_DEPTH);
	mock_complete_sends(rig->qp);
	CHECK_EQ(post_one(rig, rig_desc(rig, 1, 0)), -ENOBUFS);
	CHECK_EQ(OP(rig, poll_send, &done, 1), 1);
	CHECK_EQ(post_one(rig, rig_desc(rig, 1, 0)), 0);
}

MOCK_TEST(a_partial_post_is_counted_by_either_error_convention)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);
	struct tx_desc descs[70];

	for (size_t i = 0; i < ARRAY_SIZE(descs); i++)
		descs[i] = rig_desc(rig, 10, 0);
	for (uint32_t round = 0; round < 2; round++) {
		int error = 0;

		mock.fails_with_minus_one = round;
		mock.accept_sends = round ? 66 : 3;
		mock.post_error = EFAULT;
		CHECK_EQ(OP(rig, post_send, descs, 70, 0, &error), round ? 66 : 3);
		CHECK_EQ(error, -EFAULT);
	}
}

MOCK_TEST(the_send_cq_holds_a_flush_of_every_unsignalled_send)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);
	struct tx_completion done[RIG_TX_DEPTH];

	rig_send(rig, RIG_TX_DEPTH);
	CHECK_EQ(rig_drain(rig), 0);
	CHECK_EQ(OP(rig, poll_send, done, RIG_TX_DEPTH), RIG_TX_DEPTH);
	for (uint32_t i = 0; i < RIG_TX_DEPTH; i++)
		CHECK(done[i].id == i && done[i].status == TX_STATUS_FLUSHED);
}

static struct ibv_ah_attr handle_for(struct rig *rig, struct route route)
{
	BLOCKING(rig, destroy_path, &rig->path);
	CHECK_EQ(BLOCKING(rig, create_path, &route, &rig->path), 0);
	return mock_ah_attr(rig->path.handle);
}

MOCK_TEST(infiniband_paths_go_by_lid_with_a_grh_only_if_there_is_a_gid)
{
	struct rig *rig = rig_open(IB_HOST_2, DEFAULTS);
	struct route route = { .address = { .lid = 40, .service_level = 2, .qpn = 5 },
			       .mtu = 4096 };
	struct ibv_ah_attr attr = handle_for(rig, route);
	struct device_path path;

	CHECK(attr.dlid == 40 && attr.sl == 2 && attr.port_num == 2 && !attr.is_global);
	CHECK_EQ(rig->path.mtu, 2048);
	route.address.flags = FABRIC_HAS_GID;
	route.address.gid[15] = 8;
	attr = handle_for(rig, route);
	CHECK(attr.dlid == 40 && attr.is_global && attr.grh.dgid.raw[15] == 8);
	route.address.lid = 0;
	CHECK_EQ(BLOCKING(rig, create_path, &route, &path), -EDESTADDRREQ);
}

MOCK_TEST(roce_paths_carry_our_gid_and_settings)
{
	struct rig *rig = rig_open(ROCE_HOST, WITH(.traffic_class = 104, .service_level = 5));
	struct route route = { .address = { .lid = 40, .flags = FABRIC_HAS_GID }, .qkey = 9 };
	const struct ibv_ah_attr attr = handle_for(rig, route);
	struct device_path path;

	CHECK(attr.dlid == 0 && attr.is_global && attr.grh.sgid_index == 5);
	CHECK(attr.grh.traffic_class == 104 && attr.sl == 5 && attr.grh.hop_limit == 64);
	CHECK_EQ(rig->path.qkey, 9);
	mock_fail_after(0, ENODEV);
	CHECK_EQ(BLOCKING(rig, create_path, &route, &path), -EHOSTUNREACH);
	route.address.flags = 0;
	CHECK_EQ(BLOCKING(rig, create_path, &route, &path), -EDESTADDRREQ);
}

MOCK_TEST(each_path_is_a_new_handle_so_none_keeps_an_old_mac)
{
	struct rig *rig = rig_open(ROCE_HOST, DEFAULTS);
	const struct route route = { .address = rig->device->identity.address };
	struct device_path again;

	handle_for(rig, route);
	CHECK_EQ(BLOCKING(rig, create_path, &route, &again), 0);
	CHECK(again.handle != rig->path.handle && again.handle != rig->device->self->handle);
	BLOCKING(rig, destroy_path, &again);
}

MOCK_TEST(a_probe_is_swallowed_but_an_empty_packet_to_oneself_is_not)
{
	struct rig *rig = rig_open(IB_HOST, DEFAULTS);
	struct mock_packet packet = { .source_qpn = rig->qp->qp_num, .source_lid = 7 };

	CHECK_EQ(
		post_one(rig, (struct tx_desc){ .path = rig->device->self, .flags = TX_SIGNALLED }),
		0);
	CHECK(last_sent()->ah.dlid == 7 && last_sent()->wr.wr.ud.remote_qpn == rig->qp->qp_num);
	CHECK(mock_deliver(rig->qp, &packet));
	packet.flags = IBV_WC_WITH_IMM;
	packet.immediate = be32toh(last_sent()->wr.imm_data);
	CHECK(mock_deliver(rig->qp, &packet));
	CHECK_EQ(rig_receive(rig), 1);
	CHECK(rig->trains[0].length == 0 && rig->trains[0].flags == 0);
}
