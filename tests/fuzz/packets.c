/*
 * Packets, into a live endpoint on the simulated adapter that has a real peer and a group.
 *
 * An input is a script. Most steps take a packet that the peer really sent and alter it, which is
 * how a few bytes get past the incarnations and sessions. The others start traffic, cut the peer
 * off or let time pass, so that forged packets meet every state. Whatever arrives, the endpoint
 * must keep the device's contract and its own bounds, and give each message one outcome.
 */
#include "tests/fuzz/fuzz.h"
#include "tests/sim/cluster.h"
#include "tests/sim/software/forger.h"

#define STEPS_MAX 64u
#define PATCHES_MAX 15u
#define SETTLE_NS (120 * NS_PER_S)

/* A step below these is a forged packet of that kind of sample. */
enum step {
	STEP_SEND = SAMPLE_KINDS,
	STEP_PEER_SENDS,
	STEP_WAIT,
	STEP_CUT_OFF,
	STEP_FORGET,
	STEP_BREAK,
	STEP_PIECES,
	STEP_OPTIONS,
	STEP_COUNT
};

enum forge_flags {
	FORGE_OTHER_QPN = 1 << 0,
	FORGE_OTHER_MACHINE = 1 << 1,
	FORGE_NO_PAUSE = 1 << 2 /* the next packet arrives in the same turn */
};

struct script {
	const uint8_t *next;
	const uint8_t *end;
	struct node *victim;
	struct node *peer;
};

static uint8_t next_byte(struct script *script)
{
	return script->next < script->end ? *script->next++ : 0;
}

/* Flags, a change of length, a count, and that many pairs of an offset and the bits to flip. */
static void forge(struct script *script, struct sample sample)
{
	const uint8_t flags = next_byte(script);
	const int length = (int)sample.length + (int8_t)next_byte(script) * (1 << (flags >> 6));

	sample.length = (uint32_t)MAX(length, 0);
	for (uint32_t patches = next_byte(script) & PATCHES_MAX; patches > 0; patches--) {
		const uint8_t offset = next_byte(script);

		sample.bytes[offset] ^= next_byte(script);
	}
	if (flags & FORGE_OTHER_MACHINE)
		sample.source = machine_address(&script->victim->machine, sample.source.qpn);
	if (flags & FORGE_OTHER_QPN)
		sample.source.qpn++;
	forger_send(script->victim, &sample);
	if (!(flags & FORGE_NO_PAUSE))
		world_run_for(20 * NS_PER_US);
}

/* Cuts a sample into pieces, as a peer does whose path has narrowed, and forges each. */
static void forge_pieces(struct script *script, uint32_t kind)
{
	const struct sample whole = *forger_sample(kind);
	struct wire_fragment cut = { .message = next_byte(script),
				     .length = whole.length,
				     .stride = WIRE_MIN_STRIDE + next_byte(script) };

	for (uint32_t offset = 0; offset < whole.length; offset += cut.stride, cut.index++) {
		struct sample piece = whole;
		const uint8_t *end =
			mempcpy(wire_put_fragment(piece.bytes + WIRE_HEADER_SIZE, &cut),
				whole.bytes + offset, MIN(cut.stride, whole.length - offset));

		piece.bytes[offsetof(struct wire_header, type)] = WIRE_PIECE;
		piece.length = (uint32_t)(end - piece.bytes);
		forge(script, piece);
	}
}

/*
 * Only an answer to the victim's own question is believed, and none can be made from an old one.
 * So the peer's real greetings are altered on their way: the script's bytes follow their options.
 */
static struct {
	void (*next_tap)(enum packet_stage stage, const struct packet *packet);
	const struct script *script;
	uint8_t bytes[UINT8_MAX];
	uint8_t length;
	struct sample altered;
	struct sim_timer timer;
} options;

static void deliver_altered(struct sim_timer *timer)
{
	(void)timer;
	forger_send(options.script->victim, &options.altered);
}

/* The copy overtakes the real one. */
static void alter_greeting(enum packet_stage stage, const struct packet *packet)
{
	struct sample *sample = &options.altered;
	struct wire_packet parsed;

	options.next_tap(stage, packet);
	if (!options.length || stage != PACKET_LEFT ||
	    machine_at(fabric.kind, &packet->source) != &options.script->peer->machine ||
	    wire_parse(packet->data, packet->length, &parsed) != WIRE_VALID ||
	    parsed.type != WIRE_HELLO_REPLY)
		return;
	sample->source = packet->source;
	sample->destination = packet->destination;
	sample->length = packet->length + options.length;
	memcpy(mempcpy(sample->bytes, packet->data, packet->length), options.bytes, options.length);
	options.length = 0;
	sim_timer_hasten(&options.timer, world.now_ns);
}

static void watch_greetings(const struct script *script)
{
	options.script = script;
	options.length = 0;
	options.next_tap = fabric.tap;
	fabric.tap = alter_greeting;
	options.timer = (struct sim_timer){ .fire = deliver_altered };
}

static void add_options(struct script *script, uint8_t length)
{
	options.length = length;
	for (uint32_t i = 0; i < length; i++)
		options.bytes[i] = next_byte(script);
}

static void send_batch(struct node *from, struct node *to, uint8_t choice)
{
	static const uint32_t lengths[] = { MESSAGE_MIN, 100, 700, 3000 };

	app_send(app_name(from->process->app, to),
		 (struct batch){
			 .count = 1u << (choice >> 4 & 3),
			 .length = lengths[choice >> 2 & 3],
			 .flags = choice & (UDG_SEND_RELIABLE | UDG_SEND_MORE),
		 });
}

static void take_step(struct script *script, enum step step, uint8_t argument)
{
	switch (step) {
	case STEP_SEND:
		send_batch(script->victim, script->peer, argument);
		break;
	case STEP_PEER_SENDS:
		send_batch(script->peer, script->victim, argument);
		break;
	case STEP_WAIT:
		world_run_for(NS_PER_US << argument % 18);
		break;
	case STEP_CUT_OFF:
		fault_start(&script->peer->machine, FAULT_CUT_OFF, argument * NS_PER_MS);
		break;
	case STEP_FORGET:
		app_remove(app_name(script->victim->process->app, script->peer));
		break;
	case STEP_PIECES:
		forge_pieces(script, argument % SAMPLE_KINDS);
		break;
	case STEP_OPTIONS:
		add_options(script, argument);
		break;
	default:
		fault_start(&script->victim->machine, argument & 1 ? FAULT_QP_ERROR : FAULT_STALL,
			    FOR_GOOD);
		break;
	}
}

static struct node *add_node(void)
{
	struct node *node = cluster_add(&usual_quirks);

	node->config.flags = UDG_COALESCE;
	node->config.tx_depth = 16;
	node->config.rx_depth = 32;
	node->config.max_held = 1;
	node->config.max_peers = 6;
	node->config.stall_timeout_ms = 20;
	node->config.peer_timeout_ms = 60;
	node->config.resolve_timeout_ms = 60;
	node->config.max_message_size = 4 * KIB;
	node->config.send_pool_bytes = 64 * KIB;
	node->config.receive_pool_bytes = 64 * KIB;
	app_join(app_start(node), false);
	return node;
}

/* Has the peer send one packet of every kind. */
static void get_acquainted(const struct script *script)
{
	static const struct batch batches[] = {
		{ .count = 1, .length = 300, .flags = UDG_SEND_RELIABLE },
		{ .count = 3, .length = 20, .flags = UDG_SEND_RELIABLE | UDG_SEND_MORE },
		{ .count = 1, .length = 600, .flags = UDG_SEND_RELIABLE },
		{ .count = 1, .length = 300 },
		{ .count = 3, .length = 20, .flags = UDG_SEND_MORE },
		{ .count = 1, .length = 600 },
	};
	struct app *peer = script->peer->process->app;

	forger_watch(script->peer);
	send_batch(script->victim, script->peer, UDG_SEND_RELIABLE);
	for (size_t i = 0; i < ARRAY_SIZE(batches); i++) {
		app_send(app_name(peer, script->victim), batches[i]);
		cluster_settle(SETTLE_NS);
	}
	app_send(app_join(peer, false), (struct batch){ .count = 1, .length = 40 });
	cluster_settle(SETTLE_NS);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct script script = { .next = data, .end = data + size };

	world.tracing = getenv("UDGRAM_SIM_TRACE") != NULL;
	cluster_begin(1, (enum fabric_kind)(size % (FABRIC_SOCKETS + 1)));
	script.victim = add_node();
	script.peer = add_node();
	get_acquainted(&script);
	watch_greetings(&script);
	expected_forgery = FORGERY_IMPERSONATION;
	for (uint32_t steps = 0; steps < STEPS_MAX && script.next < script.end; steps++) {
		const uint32_t step = next_byte(&script) % STEP_COUNT;

		if (step < SAMPLE_KINDS)
			forge(&script, *forger_sample(step));
		else
			take_step(&script, (enum step)step, next_byte(&script));
	}
	cluster_settle(SETTLE_NS);
	cluster_end();
	return 0;
}
