/*
 * Machines, what can be wrong with them, and the networks that carry packets between them. A
 * machine has one port. A host with several is a machine for each, which fail apart.
 */
#ifndef UDGRAM_TESTS_SIM_HARDWARE_FABRIC_H
#define UDGRAM_TESTS_SIM_HARDWARE_FABRIC_H

#include "tests/sim/world.h"
#include "transport/device/device.h"

#define MACHINES_MAX 1023u
#define PORTS_MAX 3u
#define MULTICAST_QPN 0xffffffu

enum fabric_kind {
	FABRIC_ROCE,
	FABRIC_INFINIBAND, /* a unicast packet's source is a LID and no more */
	FABRIC_SOCKETS	   /* the QPN is the port, nothing is pinned, and packets come in trains */
};

enum fault {
	/* Of one QP: a new one does not have them. */
	FAULT_STALL,	  /* nothing leaves, but a drain flushes and a reset cures */
	FAULT_WEDGE,	  /* the same, but a reset does not cure */
	FAULT_FREEZE,	  /* it ignores a drain too, and sends on when it thaws, even if parked */
	FAULT_CQE_HOLD,	  /* sends leave, and their completions cannot be polled */
	FAULT_SEND_ERROR, /* those up to here show only when something is sent */
	FAULT_QP_ERROR,
	FAULT_CQ_ERROR,
	/* Of the adapter. */
	FAULT_LOST_WAKEUP,
	FAULT_LATE_WAKEUP, /* the interrupt comes some time after its CQE */
	FAULT_REFUSED_POSTS,
	FAULT_FIRMWARE_HANG, /* no control verb returns */
	FAULT_FAILING_CALLS, /* recovery operations, paths, registrations and opening */
	FAULT_LINK_HELD,     /* stalls every QP, and blocks destroying one */
	FAULT_LINK_SLOW,
	FAULT_PORT_DOWN,
	FAULT_ADDRESS_CHANGE, /* the GID moves in its table, or the LID changes */
	FAULT_PKEY_CHANGE,
	FAULT_DEVICE_FATAL,
	/* Of the network around the machine. */
	FAULT_LOSS,
	FAULT_DUPLICATION,
	FAULT_REORDERING,
	FAULT_DELAY,
	FAULT_CONTROL_LOSS, /* every packet that it sends with no message in it */
	FAULT_CUT_OFF,
	FAULT_NEW_MAC, /* paths to the machine lead nowhere, and nobody is told */
	FAULT_MUTE,    /* what it sends is lost, and it still receives */
	FAULT_NARROW,  /* packets over fabric.narrow_mtu are lost */
	FAULT_COUNT
};

/* Where real adapters and providers differ, each within the contract of device.h. */
struct quirks {
	uint32_t mtu;
	uint32_t max_parts;
	uint32_t post_batch;
	bool shared_receive_queue;
	bool signals_all;
	bool reset_keeps_completions;
	bool reports_newest_completion; /* of several good ones */
	bool flushes_departed_sends;	/* unsignalled ones that had already left */
	bool send_error_is_fatal;	/* ERR in place of SQE */
	bool send_error_is_harmless;	/* the queue goes on, as a socket does */
	bool sending_while_down_is_fatal;
	bool reports_errors_late; /* a broken QP, CQ or device, only when the fault ends */
	bool reuses_qpns;
	bool has_no_rdma_cm;
	bool frozen_qps_never_die; /* they refuse destruction as well as RESET */
};

struct fault_timer {
	struct sim_timer timer;
	struct machine *machine;
};

/* What the adapter was asked to do, for scenarios to check. */
struct machine_counts {
	uint64_t posts;
	uint64_t probes;
	uint64_t paths_made;
	uint64_t receive_overruns;
	uint32_t paths;
	uint32_t parked;
	uint32_t open_nics;
	uint32_t undead_qps;
};

struct machine {
	uint32_t index;			  /* of its host */
	struct machine *host;		  /* the first port */
	struct machine *ports[PORTS_MAX]; /* of a host, in the order of its rails */
	uint32_t port_count;
	enum fabric_kind kind;
	uint32_t network; /* zero, or one for a host's second address */
	struct quirks quirks;
	uint16_t lid;
	uint32_t next_qpn;
	/* A path or a QP that was made with an older one of these sends into the void. */
	uint32_t address_generation;
	uint32_t pkey_generation;
	uint32_t mac_generation;

	struct list nics;    /* every opening of the adapter that is not yet destroyed */
	struct nic *serving; /* the one that is started and not shut down */
	void (*interrupt)(struct machine *machine); /* it has something new to be polled */

	uint64_t fault_until_ns[FAULT_COUNT]; /* zero if it has never had that fault */
	struct fault_timer fault_ends[FAULT_COUNT];
	uint64_t overrun_ns; /* when a packet last found no receive posted */
	uint64_t qp_destroyed_ns;
	uint64_t slow_packet_ns;
	int path_error; /* if set, no address handle can be made */

	/* What the adapter needs to judge whether a recovery step was called for. */
	uint64_t stall_timeout_ns;
	uint64_t stall_seen_ns; /* when a poll last showed all that makes a stall */
	bool is_spared;		/* it has a proven path to every peer, and never has a fault */
	bool wrapped;		/* by the fault device, whose doings cannot be seen from here */
	struct machine_counts counts;
};

enum packet_stage {
	PACKET_POSTED,
	PACKET_LEFT,
	PACKET_ARRIVED
};

struct packet {
	struct fabric_address source;
	struct fabric_address destination;
	uint32_t length;
	const uint8_t *data;
};

struct fabric {
	enum fabric_kind kind;
	bool ipv6;
	uint64_t latency_ns;
	/* How bad the network's faults are while they last. */
	uint32_t loss_percent;
	uint32_t duplication_percent;
	uint32_t reordering_percent;
	uint64_t delay_ns;
	uint32_t narrow_mtu;
	bool networks_are_joined;
	/* Sees each packet at each stage; may be NULL. */
	void (*tap)(enum packet_stage stage, const struct packet *packet);
	struct machine *machines[MACHINES_MAX]; /* the hosts */
	uint32_t machine_count;
};

extern struct fabric fabric;

void fabric_begin(enum fabric_kind kind);
void fabric_end(void);
void fabric_attach(struct machine *machine, const struct quirks *quirks);

/* Gives a host another port. A socket on network zero shares the first port's IP address. */
struct machine *fabric_add_port(struct machine *host, enum fabric_kind kind, uint32_t network,
				const struct quirks *quirks);

#define for_each_port(port, any)                                                                   \
	for (struct machine *const *port##_at = (any)->host->ports, *port;                         \
	     port##_at != (any)->host->ports + (any)->host->port_count &&                          \
	     (port = *port##_at, true);                                                            \
	     port##_at++)

static inline bool machine_has(const struct machine *machine, enum fault fault)
{
	return world.now_ns < machine->fault_until_ns[fault];
}

/* Whether anything can get in or out. */
bool machine_is_connected(const struct machine *machine);
void machine_change_lid(struct machine *machine);

union netaddr machine_name(const struct machine *machine, uint16_t port);
union netaddr fabric_group_name(uint8_t group);
struct fabric_address machine_address(const struct machine *machine, uint32_t qpn);

/* Both return NULL if there is no such machine of that kind. */
struct machine *machine_named(enum fabric_kind kind, const union netaddr *name);
struct machine *machine_at(enum fabric_kind kind, const struct fabric_address *address);

bool machines_share_network(const struct machine *a, const struct machine *b);

/* Copies the packet, and delivers it later, more than once or never. */
void fabric_send(struct machine *from, const struct packet *packet);

#endif
