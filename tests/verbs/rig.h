/* A verbs device on the mock, with the memory that it needs, driven through its table of ops. */
#ifndef UDGRAM_TESTS_VERBS_RIG_H
#define UDGRAM_TESTS_VERBS_RIG_H

#include <errno.h>
#include <string.h>

#include "tests/support/fabric.h"
#include "tests/verbs/mock/mock.h"
#include "transport/device/device.h"

#define IB_HOST "198.51.100.1"
#define IB_HOST_2 "198.51.100.2"
#define ROCE_HOST "192.0.2.1"
#define ROCE_HOST_6 "2001:db8::1"

#define RIG_TX_DEPTH 128u
#define RIG_RX_DEPTH 16u
#define RIG_SLOTS 20u
#define RIG_SLOT_MAX 4160u

struct rig {
	struct device *device;
	struct device_region arena;
	struct rx_pool pool;
	struct log log;
	struct udg_error error;
	struct ibv_qp *qp; /* the current one */
	struct device_path path;
	uint32_t commands; /* run so far */
	uint64_t next_id;
	uint64_t now_ns;
	struct rx_train trains[RIG_SLOTS];
	uint8_t payload[RIG_SLOT_MAX];
	uint8_t slot_memory[RIG_SLOTS * RIG_SLOT_MAX];
};

#define BLOCKING(rig, name, ...) ((rig)->device->ops->name((rig)->device, __VA_ARGS__))
#define BLOCKING0(rig, name) ((rig)->device->ops->name((rig)->device))

static inline void rig_leave_loop(const bool *was_loop)
{
	mock_is_loop_thread = *was_loop;
}

/* Makes a call as the loop's thread, where the mock allows no control verb. */
#define ON_LOOP(call)                                                                              \
	__extension__({                                                                            \
		__attribute__((cleanup(rig_leave_loop), unused)) const bool was_loop =             \
			mock_is_loop_thread;                                                       \
		mock_is_loop_thread = true;                                                        \
		call;                                                                              \
	})
#define OP(rig, name, ...) ON_LOOP(BLOCKING(rig, name, __VA_ARGS__))
#define OP0(rig, name) ON_LOOP(BLOCKING0(rig, name))

/* Takes a CONTROL operation to its end, running each command that it asks for. */
#define TO_THE_END(rig, call)                                                                      \
	__extension__({                                                                            \
		int outcome;                                                                       \
		while ((outcome = (call)) == DEVICE_NEEDS_COMMAND)                                 \
			rig_run_command(rig);                                                      \
		outcome;                                                                           \
	})
#define CONTROL(rig, name, ...) TO_THE_END(rig, OP(rig, name, __VA_ARGS__))
#define CONTROL0(rig, name) TO_THE_END(rig, OP0(rig, name))

/* A test on a new mock machine. Its rigs are closed, and must leave nothing and break no rule. */
#define MOCK_TEST(name)                                                                            \
	static void name##_body(void);                                                             \
	TEST(name)                                                                                 \
	{                                                                                          \
		rigs_begin();                                                                      \
		name##_body();                                                                     \
		rigs_end();                                                                        \
	}                                                                                          \
	static void name##_body(void)

void rigs_begin(void);
void rigs_end(void);

union netaddr rig_address(const char *text);

/* Opens and starts a device at `host`, which may be NULL. If that fails, it returns the errno. */
int rig_try(struct rig **rig, const char *host, struct device_config config);
struct rig *rig_open(const char *host, struct device_config config);
void rig_close(struct rig *rig);

void rig_run_command(struct rig *rig);

/* Makes rig->path, to a stranger. */
void rig_aim(struct rig *rig);
struct tx_desc rig_desc(struct rig *rig, uint32_t length, uint32_t flags);
/* Posts `count` short sends, with the last one signalled. */
void rig_send(struct rig *rig, uint32_t count);

/* Delivers `count` plain packets. */
void rig_deliver(struct rig *rig, uint32_t count);
/* Polls once, into rig->trains. */
int rig_receive(struct rig *rig);
uint32_t rig_free_slots(const struct rig *rig);

bool fd_is_readable(int fd);
void rig_port_event(struct rig *rig, enum ibv_event_type type, int port);
/* These two answer DEVICE_EVENT_UPKEEP themselves, and do not report it. */
struct device_event rig_await_event(struct rig *rig);
bool rig_has_event(struct rig *rig);
struct device_event rig_resolve(struct rig *rig, const union netaddr *name);
struct device_event rig_join(struct rig *rig, const char *group, uint64_t token);

/* Calls drain(), polling as the transport would, until it gives a result. */
int rig_drain(struct rig *rig);
struct parked_queue *rig_rebuild(struct rig *rig);
void rig_dispose(struct rig *rig, struct parked_queue *parked);

#define DEFAULTS ((struct device_config){ 0 })
#define WITH(...) ((struct device_config){ __VA_ARGS__ })

#endif
