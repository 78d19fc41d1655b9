/*
 * One rail on a simulated RoCE adapter, which sends to itself. The rig plays the layer above it
 * and the helper threads, on a virtual clock.
 */
#ifndef UDGRAM_TESTS_RAIL_RIG_H
#define UDGRAM_TESTS_RAIL_RIG_H

#include "tests/sim/hardware/faults.h"
#include "tests/sim/hardware/nic.h"
#include "tests/support/test.h"
#include "transport/rail/rail.h"

#define RIG_DEPTH 32u
#define RIG_TURN_NS (100 * NS_PER_US)
#define STALL_TIMEOUT_NS (250 * NS_PER_MS)
#define CONTROL_TIMEOUT_NS (2 * NS_PER_S)
#define PATIENCE_NS (60 * NS_PER_S)

/* A send whose outcome is recorded. */
struct parcel {
	struct tx_owner owner;
	uint32_t outcomes; /* how often it was given one */
	enum udg_outcome outcome;
	int error;
};

struct rig {
	struct machine machine;
	struct context context;
	struct rail rail;
	struct ah *ah; /* NULL after RAIL_AHS_INVALID */
	struct ah *newest_ah;
	uint32_t notices[RAIL_DESCRIPTORS + 1];
	uint32_t events[UDG_EVENT_PATH_UP + 1];
	struct udg_event latest[UDG_EVENT_PATH_UP + 1];
	uint32_t received;
	bool jobs_are_held; /* no helper thread gets the CPU */
};

extern struct rig rig;

/* Opens the rail, and makes rig.ah. `quirks` may be NULL. */
void rig_open(const struct quirks *quirks);

/* Closes the rail, and checks that the adapter has nothing left unless a QP would not die. */
void rig_close(void);

/* Lets RIG_TURN_NS pass, and gives the rail a whole turn. */
void rig_turn(void);

/* The same with no poll for packets, as between two slow callbacks. */
void rig_attend(void);

void rig_run_for(uint64_t duration_ns);

#define TURN_UNTIL(condition)                                                                      \
	for (const uint64_t limit_ = world.now_ns + PATIENCE_NS; !(condition); rig_turn())         \
	REQUIRE(world.now_ns < limit_, "%s:%d: timed out waiting for %s", __FILE__, __LINE__,      \
		#condition)

/* A new handle for the rail's own QP, which the caller must retire. */
struct ah *rig_make_ah(void);

/* Writes packets into the ring, each filled with its position, without posting them. */
void rig_write(struct ah *ah, uint32_t count);

/* Writes and posts them, on rig.ah. */
void rig_send(uint32_t count);

/* Posts one packet that gathers from `memory`, which it adds to the rail's registrations. */
void rig_lend(struct parcel *parcel, const uint8_t *memory, uint32_t length);

/* Sends one packet into a queue with this fault, and runs until the rail has recovered. */
void rig_survive(enum fault fault);

#endif
