#include "tests/rail/rig.h"

#include <stdlib.h>
#include <string.h>

#include "tests/sim/cluster.h"
#include "transport/context/event.h"

#define PACKET_BYTES 64u

struct rig rig;

static _Noreturn void fail_test(const char *message)
{
	test_fail(__FILE__, __LINE__, "%s", message);
}

static void ignore_interrupt(struct machine *machine)
{
	(void)machine;
}

static void hear(struct rail_listener *listener, const struct rail_notice *notice)
{
	(void)listener;
	rig.notices[notice->type]++;
	if (notice->type == RAIL_AH_CREATED) {
		CHECK_EQ(notice->error, 0);
		rig.newest_ah = notice->ah;
	} else if (notice->type == RAIL_AHS_INVALID && rig.ah) {
		rail_retire_ah(&rig.rail, rig.ah);
		rig.ah = NULL;
	}
}

void rig_open(const struct quirks *quirks)
{
	static const struct udg_config settings = {
		.stall_timeout_ms = STALL_TIMEOUT_NS / NS_PER_MS,
		.control_timeout_ms = CONTROL_TIMEOUT_NS / NS_PER_MS,
		.max_backoff_ms = 2000,
		.signal_interval = 8,
		.max_peers = 64,
		.registration_count = 4,
		.registration_bytes = 64 * KIB,
	};
	struct rail_config config = {
		.device = { .port = SERVICE_PORT, .clock = { &world.now_ns } },
		.arena = { .tx_depth = RIG_DEPTH, .rx_depth = RIG_DEPTH, .max_held = 1 },
		.open = nic_open,
		.settings = &settings,
		.listener.hear = hear,
	};
	struct udg_error error;

	world.tracing = getenv("UDGRAM_SIM_TRACE") != NULL;
	world.on_failure = fail_test;
	world_begin(1);
	fabric_begin(FABRIC_ROCE);
	memset(&rig, 0, sizeof(rig));
	rig.machine.interrupt = ignore_interrupt;
	rig.machine.stall_timeout_ns = STALL_TIMEOUT_NS;
	fabric_attach(&rig.machine, quirks ? quirks : &usual_quirks);
	config.device.bind = machine_name(&rig.machine, SERVICE_PORT);

	rig.context.clock = config.device.clock;
	rig.context.now_ns = world.now_ns;
	rig.context.wants_events = true;
	list_init(&rig.context.events);
	log_init(&rig.context.log, rig.context.clock, NULL, NULL);
	CHECK_EQ(log_configure(&rig.context.log, world.tracing ? "debug" : "off", &error), 0);
	CHECK_EQ(worker_create(WORKER_MANUAL, &rig.context.worker, &error), 0);
	world.thread = THREAD_ANY;
	CHECK_EQ(rail_open(&rig.rail, &rig.context, &config, &error), 0);
	world.thread = THREAD_LOOP;
	rig.ah = rig_make_ah();
}

static void take_events(void)
{
	for (struct queued_event *queued; (queued = event_take(&rig.context)); free(queued)) {
		rig.events[queued->event.type]++;
		rig.latest[queued->event.type] = queued->event;
	}
}

void rig_close(void)
{
	world.thread = THREAD_ANY;
	rail_shut_down(&rig.rail);
	rail_close(&rig.rail, 0);
	rail_release(&rig.rail);
	worker_close(rig.context.worker, 0);
	take_events();
	CHECK(rig.machine.counts.undead_qps ||
	      rig.machine.counts.open_nics + rig.machine.counts.paths == 0);
	fabric_end();
	world_end();
}

static void run_jobs(void)
{
	if (rig.jobs_are_held || machine_has(&rig.machine, FAULT_FIRMWARE_HANG))
		return;
	world.thread = THREAD_HELPER;
	for (enum job_lane lane = 0; lane < JOB_LANE_COUNT; lane++)
		while (worker_run_one(rig.context.worker, lane))
			continue;
	world.thread = THREAD_LOOP;
}

static void turn(bool polls_for_packets)
{
	const struct nic *nic;

	world_run_for(RIG_TURN_NS);
	run_jobs();
	nic = rig.machine.serving;
	rig.context.now_ns = world.now_ns;
	worker_collect(rig.context.worker);
	(void)rail_poll(&rig.rail, RAIL_HAS_EVENTS | (nic && nic->fired ? RAIL_WOKEN : 0));
	if (polls_for_packets) {
		rig.received += rail_receive(&rig.rail, RAIL_RECEIVE_BATCH);
		rail_receive_done(&rig.rail);
	}
	(void)rail_recover(&rig.rail);
	(void)rail_end_turn(&rig.rail);
	take_events();
}

void rig_turn(void)
{
	turn(true);
}

void rig_attend(void)
{
	turn(false);
}

void rig_run_for(uint64_t duration_ns)
{
	for (const uint64_t end_ns = world.now_ns + duration_ns; world.now_ns < end_ns;)
		rig_turn();
}

struct ah *rig_make_ah(void)
{
	const struct route route = { .address = rail_device(&rig.rail)->identity.address };

	rig.newest_ah = NULL;
	CHECK_EQ(rail_create_ah(&rig.rail, &route, 1, 0), 0);
	TURN_UNTIL(rig.newest_ah);
	return rig.newest_ah;
}

void rig_write(struct ah *ah, uint32_t count)
{
	struct tx_ring *ring = &rig.rail.ring;

	CHECK_LE(count, tx_room_for_data(ring));
	for (uint32_t i = 0; i < count; i++) {
		memset(ring->write, (uint8_t)ring->head, PACKET_BYTES);
		tx_ring_push(ring, &ah->device, ring->write + PACKET_BYTES, 0, TX_KIND_PLAIN, NULL);
	}
}

void rig_send(uint32_t count)
{
	rig_write(rig.ah, count);
	tx_ring_post(&rig.rail.ring);
}

static void record_outcome(struct tx_owner *owner, enum udg_outcome outcome, int error)
{
	struct parcel *parcel = container_of(owner, struct parcel, owner);

	parcel->outcomes++;
	parcel->outcome = outcome;
	parcel->error = error;
}

void rig_lend(struct parcel *parcel, const uint8_t *memory, uint32_t length)
{
	struct reg_pool *pool = rail_registrations(&rig.rail);
	struct tx_ring *ring = &rig.rail.ring;
	struct tx_note *note = tx_note_at(ring, ring->head);
	struct reg_region *region;
	struct udg_error error;

	world.thread = THREAD_ANY;
	CHECK_EQ(reg_pool_add(pool, memory, length, &error), 0);
	world.thread = THREAD_LOOP;
	region = reg_pool_borrow(pool, memory, length);
	note->extra = (struct tx_extra){ .part_count = 1,
					 .parts = { { .data = memory, .length = length } } };
	note->pins[0] = reg_pool_pin(region, memory, &note->extra.parts[0].key);
	CHECK(note->pins[0]);
	*parcel = (struct parcel){ .owner.retired = record_outcome };
	tx_ring_push(ring, &rig.ah->device, ring->write, TX_GATHER, TX_KIND_OWNED, &parcel->owner);
	tx_ring_post(ring);
}

void rig_survive(enum fault fault)
{
	const uint32_t recoveries = rig.events[UDG_EVENT_RECOVERED];

	fault_start(&rig.machine, fault, FOR_GOOD);
	rig_send(1);
	TURN_UNTIL(rig.events[UDG_EVENT_RECOVERED] > recoveries);
}
