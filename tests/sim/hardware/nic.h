/*
 * The simulated adapter: device.h, with all the freedom that it leaves to hardware and none of
 * Soft-RoCE's forgiveness. A breach of the contract fails the run, and so does a recovery step
 * that is dearer than what the adapter has shown calls for.
 */
#ifndef UDGRAM_TESTS_SIM_HARDWARE_NIC_H
#define UDGRAM_TESTS_SIM_HARDWARE_NIC_H

#include "tests/sim/hardware/fabric.h"

#define PARKED_MAX 2u
#define RECEIVE_HEADROOM 40u /* for the GRH */

#define CONTRACT(nic, condition, what)                                                             \
	REQUIRE(condition, "machine %u broke the device contract: %s", (nic)->machine->index, what)

struct address_handle {
	struct nic *nic;
	struct fabric_address address;
	uint32_t address_generation; /* of its own machine */
	uint32_t mac_generation;     /* of the machine that it leads to */
	uint32_t uses;		     /* by sends that are not yet retired */
	bool destroyed;
};

struct region {
	struct list node;
	const uint8_t *start;
	size_t length;
	uint32_t key;
	uint32_t uses;
	bool writable;
	bool deregistered;
};

struct work_request {
	uint64_t id;
	const struct tx_desc *desc;
	struct tx_desc posted; /* what *desc held then */
	struct address_handle *path;
	uint32_t qpn;
	uint32_t part_count;
	struct tx_part parts[1 + DEVICE_GATHER_MAX];
	struct region *regions[1 + DEVICE_GATHER_MAX]; /* NULL where nothing need be registered */
	uint64_t digest;
};

struct send_cqe {
	struct tx_completion completion;
	uint64_t retires; /* the queue's `retired` once this is polled */
};

/* Positions count requests from the QP's birth: retired <= reported <= executed <= posted. */
struct send_queue {
	struct work_request *requests;
	uint64_t posted;
	uint64_t executed;
	uint64_t reported;  /* covered by a CQE */
	uint64_t retired;   /* covered by a CQE that was polled: only now is the slot free */
	uint64_t committed; /* requests before this leave even though they are flushed */
	uint64_t last_signalled;
	uint64_t last_probe;
	struct send_cqe *cqes;
	uint64_t cqes_written;
	uint64_t cqes_polled;
	uint64_t progress_ns; /* when `retired` last moved, or the queue stopped being empty */
	struct sim_timer engine;
};

struct receive_request {
	struct rx_slot *slot;
	struct rx_train train;
	bool flushed;
};

/* polled <= filled <= posted */
struct receive_queue {
	struct receive_request *requests;
	uint64_t posted;
	uint64_t filled;
	uint64_t polled;
};

struct qp {
	struct list node;
	struct nic *nic;
	uint32_t qpn;
	enum qp_state state;
	uint32_t faults; /* bit 1 << fault */
	uint32_t pkey_generation;
	struct send_queue sq;
	struct receive_queue rq; /* unused if there is a shared one */
	bool draining;
	bool destroyed;
	bool unproven;		 /* nothing has completed since it was reset or rebuilt */
	enum udg_step justified; /* the dearest step that what it has shown calls for */
};

enum nic_stage {
	NIC_OPEN,
	NIC_STARTED,
	NIC_SHUT_DOWN,
	NIC_QUEUES_DESTROYED,
	NIC_DESTROYED
};

/* How far a CONTROL operation has come. Each takes one command, but none on sockets. */
enum command_stage {
	NIC_COMMAND_IDLE,
	NIC_COMMAND_ASKED,
	NIC_COMMAND_RUN
};

struct nic {
	struct device device;
	struct list node;
	struct machine *machine;
	enum nic_stage stage;
	bool dead;
	struct queue_config config;
	struct qp *qp;
	struct list qps; /* that one, and those that are parked and not yet released */
	struct receive_queue srq;
	uint32_t slot_depth;
	struct rx_slot **lent; /* behind the trains of the last poll */
	uint32_t lent_count;
	uint32_t armed;
	uint32_t fired;
	struct sim_timer late_wakeup;
	enum command_stage command;
	const char *operation; /* that the command is for */
	struct device_state answer;
	struct list events;
	struct list lookups; /* resolutions in progress, and groups */
	struct list regions;
	uint32_t region_count;
	uint32_t path_count;
	/* The machine's, as of the last refresh. */
	uint32_t address_generation;
	uint32_t pkey_generation;
	struct address_handle self_handle;
	struct device_path self;
};

static inline bool qp_has(const struct qp *qp, enum fault fault)
{
	return qp->faults & (1u << fault);
}

static inline uint32_t qp_outstanding(const struct qp *qp)
{
	return (uint32_t)(qp->sq.posted - qp->sq.retired);
}

/* nic.c: opening, closing, events and wake-ups. "sim3:2" is host 3's second RDMA port. */
device_open_fn nic_open;
/* The adapter behind an operation of the loop's thread, or a BLOCKING one, if it is allowed now. */
struct nic *nic_on_loop(struct device *device);
struct nic *nic_on_helper(struct device *device);
/* Zero, or why an operation that can fail does so this time. */
int nic_refusal(struct nic *nic);
void nic_raise(struct nic *nic, const struct device_event *event);
void nic_withdraw_events(struct nic *nic, enum device_event_type type, uint64_t token);
void nic_wake(struct nic *nic, enum wake_flags side);

/* qp.c: a QP's life, and the recovery operations. */
struct qp *qp_create(struct nic *nic);
/* Fails if the QP refuses. */
int qp_destroy(struct qp *qp);
/* Records that the QP has shown trouble which `step` would cure. */
void qp_justify(struct qp *qp, enum udg_step step);
void qp_break(struct qp *qp);
void nic_run_command(struct device *device);
int nic_query(struct device *device, struct device_state *state);
int nic_refresh(struct device *device);
int nic_resume(struct device *device);
int nic_drain(struct device *device);
int nic_reset(struct device *device);
int nic_rebuild(struct device *device, struct parked_queue **parked);
int nic_destroy_parked(struct device *device, struct parked_queue *parked);
void nic_release_parked(struct device *device, struct parked_queue *parked);

/* send.c */
void send_queue_init(struct qp *qp);
/* Lets the hardware look at the queue again. */
void send_queue_ring(struct qp *qp);
/* The hardware lets go of every request, completed or not. */
void send_queue_clear(struct qp *qp);
uint32_t nic_post_send(struct device *device, const struct tx_desc *descs, uint32_t count,
		       uint64_t first_id, int *error);
int nic_poll_send(struct device *device, struct tx_completion *completions, uint32_t max);

/* receive.c */
void receive_queue_init(struct receive_queue *queue, const struct nic *nic);
void receive_queue_flush(struct qp *qp);
/* Whether a flushed receive queue has been polled to its end. */
bool receive_queue_is_quiet(struct qp *qp);
/* Gives every slot back to the pool. */
void receive_queue_clear(struct receive_queue *queue, const struct nic *nic);
void nic_discard_unpolled(struct nic *nic);
void nic_take_back_trains(struct nic *nic);
void nic_post_receives(struct nic *nic);
void nic_receive(struct nic *nic, const struct packet *packet);
int nic_poll_receive(struct device *device, struct rx_train *trains, uint32_t max);

/* lookup.c: name resolution and multicast membership. */
int nic_resolve(struct device *device, const union netaddr *name, uint64_t token,
		struct route *route);
int nic_join(struct device *device, const union netaddr *group, uint64_t token,
	     struct route *route);
void nic_cancel(struct device *device, uint64_t token);
void nic_cancel_all(struct nic *nic);
void nic_lose_groups(struct nic *nic);
/* The token of the group that has this address, or zero if the adapter is not in it. */
uint64_t nic_group_token(const struct nic *nic, const struct fabric_address *address);

/* resources.c: paths and registrations. */
int nic_create_path(struct device *device, const struct route *route, struct device_path *path);
void nic_destroy_path(struct device *device, struct device_path *path);
bool path_leads_somewhere(const struct address_handle *path);
int nic_register_memory(struct device *device, const void *address, size_t length, bool writable,
			struct device_region *region);
void nic_deregister_memory(struct device *device, const struct device_region *region);
/* The registration with this key, which must cover the bytes. */
struct region *nic_region(const struct nic *nic, uint32_t key, const void *data, size_t length);

#endif
