/* Packets that no well-behaved endpoint would send. */
#include "tests/sim/scenarios/scenario.h"
#include "tests/sim/software/forger.h"

#define FLOOD_PACKETS 8000u
#define FLOOD_GAP_NS (20 * NS_PER_US)

/* A pair with traffic both ways, so that there are samples of what b sends to a. */
static struct pair watched_pair(void)
{
	struct pair pair = pair_add();

	forger_watch(pair.b);
	pair_connect(&pair);
	send_plain(app_name(pair.b->process->app, pair.a), 1);
	send_reliable(pair.flow, 1);
	cluster_settle(SETTLE_NS);
	expected_forgery = FORGERY_STRAY;
	return pair;
}

static struct wire_packet parse(const struct sample *sample)
{
	struct wire_packet packet;

	CHECK_EQ(wire_parse(sample->bytes, sample->length, &packet), WIRE_VALID);
	return packet;
}

/* A real packet with another sender in its header and, if it is data, nothing in its body. */
static struct sample resigned(enum wire_type type, uint16_t port, uint16_t epoch, uint64_t source)
{
	struct sample sample = *forger_sample(type);

	wire_put_header(sample.bytes, wire_header_make(port, epoch, source), (uint8_t)type,
			parse(&sample).destination);
	if (type == WIRE_DATA)
		sample.length = WIRE_HEADER_SIZE;
	return sample;
}

static struct sample from_stranger(enum wire_type type, uint32_t number)
{
	struct sample sample = resigned(type, (uint16_t)(10000 + number), 0, mix64(number + 1));

	sample.source.qpn = 10000 + number;
	return sample;
}

SCENARIO(short_foreign_and_wrong_version_packets_are_counted_and_dropped)
{
	const struct pair pair = watched_pair();
	struct sample samples[5];
	struct udg_stats stats;

	for (size_t i = 0; i < ARRAY_SIZE(samples); i++)
		samples[i] = *forger_sample(WIRE_DATA);
	samples[0].length = WIRE_HEADER_SIZE - 1;
	samples[1].bytes[offsetof(struct wire_header, magic)]++;
	samples[2].bytes[offsetof(struct wire_header, version)]++;
	samples[3].bytes[offsetof(struct wire_header, type)] = WIRE_HELLO_REPLY + 1;
	samples[4].length = usual_quirks.mtu + 1;
	for (size_t i = 0; i < ARRAY_SIZE(samples); i++)
		forger_send(pair.a, &samples[i]);
	cluster_settle(SETTLE_NS);

	stats = stats_of(pair.a);
	CHECK_EQ(stats.rx_short, 1);
	CHECK_EQ(stats.rx_foreign, 1);
	CHECK_EQ(stats.rx_bad_version, 1);
	CHECK_EQ(stats.rx_malformed, 1);
	CHECK_EQ(stats.rx_errors, 1);
	CHECK_EQ(stats.rx_messages, 1);
}

SCENARIO(stray_packet_cannot_redirect_a_live_peer)
{
	static const enum wire_type types[] = { WIRE_DATA, WIRE_HELLO, WIRE_HELLO_REPLY };
	const struct pair pair = watched_pair();
	const struct wire_packet real = parse(forger_sample(WIRE_DATA));
	struct node *elsewhere = cluster_add(&usual_quirks);

	app_start(elsewhere);
	/* Each type, as a move or as a restart, from another machine or from another QP on b's. */
	for (uint32_t i = 0; i < 4 * ARRAY_SIZE(types); i++) {
		struct sample stray =
			resigned(types[i / 4], real.port, (uint16_t)(real.epoch + i + 1),
				 i & 1 ? real.source : mix64(i + 1));

		stray.source = i & 2 ? elsewhere->machine.serving->device.identity.address
				     : machine_address(&pair.b->machine, 999);
		forger_send(pair.a, &stray);
		send_reliable(pair.flow, 1);
		trickle(pair.flow, NS_PER_MS, 10 * NS_PER_MS);
	}
	cluster_settle(SETTLE_NS);
	CHECK_EQ(pair.flow->delivered, pair.flow->accepted);
	CHECK_EQ(pair.flow->outcomes[UDG_OUTCOME_OK], pair.flow->accepted);
	CHECK_EQ(elsewhere->process->app->received, 0);
}

SCENARIO(acknowledgement_of_what_was_never_sent_is_ignored)
{
	const struct pair pair = watched_pair();
	struct sample forged = *forger_sample(WIRE_ACK);
	struct wire_ack ack = parse(&forged).ack;

	fault_start(&pair.b->machine, FAULT_CUT_OFF, NS_PER_S);
	send_reliable(pair.flow, 3);
	world_run_for(NS_PER_MS);
	ack.next += 4;
	forged.length =
		(uint32_t)(wire_put_ack(forged.bytes + WIRE_HEADER_SIZE, &ack) - forged.bytes);
	forger_send(pair.a, &forged);
	cluster_settle(SETTLE_NS);
	CHECK_EQ(stats_of(pair.a).rx_malformed, 1);
	CHECK_EQ(pair.flow->delivered, 5);
}

SCENARIO(flood_of_unknown_senders_is_bounded_and_spares_named_peers)
{
	const struct pair pair = watched_pair();
	const struct process *victim = pair.a->process;
	const uint32_t bound = 4 * victim->info.max_peers;

	for (uint32_t i = 0; i < FLOOD_PACKETS; i++) {
		const struct sample sample = from_stranger(i % 2 ? WIRE_DATA : WIRE_HELLO, i);

		forger_send(pair.a, &sample);
		if (i % 100 == 0)
			send_reliable(pair.flow, 1);
		world_run_for(FLOOD_GAP_NS);
		CHECK_LE(pair.a->machine.counts.paths, bound);
		CHECK_LE(worker_waiting(endpoint_worker(victim->endpoint), JOB_LANE_AH), bound);
	}
	cluster_settle(SETTLE_NS);
	CHECK_EQ(pair.flow->delivered, pair.flow->accepted);
	CHECK_GE(stats_of(pair.a).peers_evicted + stats_of(pair.a).rx_no_room,
		 FLOOD_PACKETS - victim->info.max_peers);
}

static void send_first_fragment(struct node *to, uint32_t sender, uint32_t message)
{
	struct sample sample = from_stranger(WIRE_DATA, sender);
	const struct wire_fragment fragment = {
		.message = message,
		.length = to->config.max_message_size,
		.stride = WIRE_MIN_STRIDE,
	};

	sample.bytes[offsetof(struct wire_header, type)] = WIRE_FRAGMENT;
	wire_put_fragment(sample.bytes + WIRE_HEADER_SIZE, &fragment);
	sample.length = WIRE_HEADER_SIZE + WIRE_FRAGMENT_SIZE + WIRE_MIN_STRIDE;
	forger_send(to, &sample);
}

SCENARIO(fragments_that_never_finish_cannot_keep_the_pool)
{
	const struct pair pair = watched_pair();
	struct flow *back = app_name(pair.b->process->app, pair.a);
	struct batch large = { .count = 20, .length = 16 * KIB, .flags = UDG_SEND_RELIABLE };

	for (uint32_t i = 0; i < FLOOD_PACKETS; i++) {
		send_first_fragment(pair.a, i % 40, i + 1);
		if (i == FLOOD_PACKETS / 2)
			app_send(back, large);
		world_run_for(FLOOD_GAP_NS);
	}
	cluster_settle(SETTLE_NS);
	CHECK_EQ(back->delivered, back->accepted);

	world_run_for(30 * NS_PER_S);
	CHECK_GE(stats_of(pair.a).rx_incomplete + stats_of(pair.a).rx_no_room, FLOOD_PACKETS);
	large.count = 1;
	large.flags = 0;
	app_send(back, large);
	cluster_settle(SETTLE_NS);
	CHECK_EQ(back->delivered, back->accepted);
}
