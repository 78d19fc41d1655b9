/* A device driven through its ops table alone, with a record of all that it reports. */
#ifndef UDGRAM_TESTS_DEVICE_RIG_H
#define UDGRAM_TESTS_DEVICE_RIG_H

#include "tests/support/fabric.h"
#include "transport/device/fault/fault.h"
#include "transport/memory/arena.h"

#define RIG_DEPTH 128u
#define RIG_SENDS_MAX 8192u
#define RIG_PATHS_MAX 8u

struct rig_options {
	const char *fault; /* NULL for the bare device */
	uint64_t seed;
	const char *bind; /* default: test_address(); "" for none */
	uint32_t flags;	  /* beside UDG_RAW */
	uint32_t mtu;
	bool real_clock; /* the fault plan does not follow rig_now_ns */
	bool framed;	 /* leave UDG_RAW out */
};

struct rig {
	struct device *device;
	struct device_config config;
	struct fault_plan *plan;
	struct arena arena;
	struct log log;
	struct device_path paths[RIG_PATHS_MAX];
	uint32_t path_count;

	/* A send's id is also the number of its payload. */
	struct tx_desc descs[RIG_SENDS_MAX];
	size_t cursor; /* into the arena's first bank */
	uint64_t head;
	uint64_t tail;
	uint32_t outcomes[TX_STATUS_FAILED + 1];
	uint64_t last_failed;
	uint32_t too_big;

	uint64_t numbers[RIG_SENDS_MAX]; /* of the payloads that arrived, in order */
	uint32_t received;
	uint32_t rx_errors;
	uint32_t train_count;
	uint64_t received_bytes;
	struct rx_train last_train;

	uint32_t events[DEVICE_EVENT_FATAL + 1];
	struct device_event last_event;
};

/* The clock of a fault plan. It moves only when a test moves it. */
extern uint64_t rig_now_ns;

/* A test whose rigs are closed when it ends. */
#define RIG_TEST(name)                                                                             \
	static void name##_body(void);                                                             \
	TEST(name)                                                                                 \
	{                                                                                          \
		rigs_close();                                                                      \
		name##_body();                                                                     \
		rigs_close();                                                                      \
	}                                                                                          \
	static void name##_body(void)

/* Calls one of the device's operations. */
#define DEVICE_DO(rig, operation) (rig)->device->ops->operation((rig)->device)
#define DEVICE_CALL(rig, operation, ...) (rig)->device->ops->operation((rig)->device, __VA_ARGS__)

/* Takes a CONTROL operation to its end, running each command that it asks for. */
#define TO_THE_END(rig, call)                                                                      \
	__extension__({                                                                            \
		int outcome;                                                                       \
		while ((outcome = (call)) == DEVICE_NEEDS_COMMAND)                                 \
			DEVICE_DO(rig, run_command);                                               \
		outcome;                                                                           \
	})
#define CONTROL_DO(rig, operation) TO_THE_END(rig, DEVICE_DO(rig, operation))
#define CONTROL_CALL(rig, operation, ...) TO_THE_END(rig, DEVICE_CALL(rig, operation, __VA_ARGS__))

device_open_fn rig_open_device;
struct device_config rig_config(const struct rig_options *options);

/* `options` may be NULL. */
struct rig *rig_open(const struct rig_options *options);
/* Replaces the device, keeping the fault plan. Returns what opening did. */
int rig_reopen(struct rig *rig);
void rig_close(struct rig *rig);
void rigs_close(void);

const struct device_path *rig_path_by_route(struct rig *from, const struct route *route);
const struct device_path *rig_path(struct rig *from, const struct rig *to);
const struct device_path *rig_join(struct rig *rig, const char *group, uint64_t token);

/* Writes the next send's payload and descriptor, without posting it. */
struct tx_desc *rig_prepare(struct rig *rig, const struct device_path *path, uint32_t length);
/* Posts the last `count` that were prepared, and signals the last of those. */
void rig_post_prepared(struct rig *rig, uint32_t count);
void rig_post(struct rig *rig, const struct device_path *path, uint32_t count, uint32_t length);
void rig_probe(struct rig *rig);

/* Each returns what the device's poll did. */
int rig_poll_send(struct rig *rig);
int rig_poll_receive(struct rig *rig);
/* Polls every rig for completions, packets and events. */
void rigs_turn(void);
/* For showing that nothing happens: turns for long enough that a device would have acted. */
void rigs_linger(void);
#define TURN_UNTIL(condition) REPEAT_UNTIL(condition, rigs_turn())

struct device_state rig_state(struct rig *rig);
/* Drains, and polls until every send has been flushed. */
void rig_drain(struct rig *rig);
void rig_reset(struct rig *rig);
void rig_rebuild(struct rig *rig);
void rig_inject(struct rig *rig, const char *spec);
bool rig_wakes(const struct rig *rig, int timeout_ms);

#endif
