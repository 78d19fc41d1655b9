/*
 * Stand-ins for libibverbs and librdmacm, linked in their place. They supply what neither
 * Soft-RoCE nor the ConnectX model can: rdma_cm and multicast on InfiniBand, IPoIB, bonds, tables
 * that change, other providers' quirks, and the failure of any one call. Each misuse is recorded as
 * a violation.
 *
 * The machine has two devices:
 *
 *   ib0    InfiniBand. Port 1 is LID 7 with 198.51.100.1; port 2 is LID 9 with 198.51.100.2.
 *          The default partition is at P_Key index 2.
 *   roce0  Port 1 has fe80::1, 2001:db8::1 and 192.0.2.1, each as a RoCEv1 and then a RoCEv2 GID.
 */
#ifndef UDGRAM_TESTS_VERBS_MOCK_MOCK_H
#define UDGRAM_TESTS_VERBS_MOCK_MOCK_H

#include <rdma/rdma_cma.h>
#include <stdatomic.h>
#include <stdbool.h>

#define MOCK_TABLE_SIZE 8
#define MOCK_QUEUE_MAX 256u
#define MOCK_LOG_MAX 256u
#define MOCK_FOREIGN_QPN 0x4321u
#define MOCK_FOREIGN_LID 0x55u
#define MOCK_VENDOR_ERR 0x87u
#define MOCK_ROCE_INTERFACE 4u
#define MOCK_IPOIB_INTERFACE 10u /* plus the index of the address */
#define MOCK_GROUP_LID 0xc001u

enum mock_device_index {
	MOCK_IB,
	MOCK_ROCE,
	MOCK_DEVICE_COUNT
};

struct mock_port {
	struct ibv_port_attr attr;
	struct ibv_gid_entry gids[MOCK_TABLE_SIZE]; /* an entry is in use if it has a port_num */
	uint16_t pkeys[MOCK_TABLE_SIZE];
};

struct mock_device {
	struct ibv_device device;
	struct ibv_context cm_context; /* librdmacm's own */
	struct ibv_device_attr attr;
	struct mock_port ports[2];
	int open_error;
	bool is_absent;
	bool has_no_ud;
};

struct mock_address {
	const char *text; /* NULL once it is removed */
	enum mock_device_index device;
	uint8_t port; /* zero if it is on no RDMA device */
	uint16_t pkey;
};

/* A send as the adapter took it. */
struct mock_sent {
	struct ibv_send_wr wr; /* its pointers are stale */
	struct ibv_ah_attr ah;
	uint32_t length;
};

struct mock_packet {
	uint8_t grh[40]; /* written in full, with or without IBV_WC_GRH */
	unsigned flags;	 /* enum ibv_wc_flags */
	enum ibv_wc_status status;
	uint32_t source_qpn;
	uint16_t source_lid;
	uint8_t service_level;
	uint32_t immediate;
	uint32_t length;
};

/* What answers at an address where none of our devices listens. */
enum mock_stranger {
	MOCK_REFUSES,
	MOCK_IS_SILENT,
	MOCK_ACCEPTS, /* with `stranger_data` */
	MOCK_HAS_NO_ROUTE
};

struct mock {
	/* Set these before opening a device, or from the test's thread while its CM is idle. */
	struct mock_device devices[MOCK_DEVICE_COUNT];
	struct mock_address addresses[7];
	uint32_t max_inline;
	uint32_t real_max_wr; /* creation fails beyond this, whatever is advertised */
	uint32_t srq_grant;   /* zero for what is asked */
	uint32_t srq_sge_grant;
	bool fails_with_minus_one;
	bool refuses_without_errno; /* a QP that asks for too much */
	int cm_open_error;
	int cm_bind_error;
	int attach_error;
	bool keeps_completions_at_reset;
	bool omits_last_wqe_event;
	bool polls_fail;
	bool is_removed;
	uint32_t accept_sends; /* before ibv_post_send() gives `post_error` once */
	int post_error;
	int receive_post_error;
	uint32_t refused_states;  /* a bit for each enum ibv_qp_state that no QP can enter */
	bool refuses_destruction; /* of any QP, and so of the CQs that it uses */
	enum mock_stranger stranger;
	uint8_t stranger_data[16];
	atomic_bool port_is_stalled; /* rdma_destroy_id() waits, for an id that has sent */

	/* What has happened. */
	struct ibv_qp *qp; /* the latest made */
	struct mock_sent sent[MOCK_LOG_MAX];
	uint32_t sent_count;
	uint32_t wr_call_requests; /* for a QP with ibv_wr_*(), all of which are refused */
	uint32_t receive_calls;
	atomic_int objects; /* of every kind, alive */
	atomic_int srqs_made;
	atomic_int handles;
	atomic_int ids;
	atomic_int listens;
	atomic_int joins;
	atomic_int connects;
	atomic_int accepts;
	atomic_int rejects;
	char violation[200]; /* the first */
};

extern struct mock mock;

/* While a thread has this set, each control verb that it calls is a violation. */
extern _Thread_local bool mock_is_loop_thread;

void mock_reset(void);
struct mock_port *mock_port(enum mock_device_index device, uint8_t number);
void mock_set_gid(struct mock_port *port, uint32_t index, const char *text, enum ibv_gid_type type);
void mock_remove_address(const char *text);
void mock_restore_addresses(void);

/* Makes the call after `skipped` more fail: of either library, or for memory or a descriptor. */
void mock_fail_after(uint32_t skipped, int error);
/* Whether that has happened. It will not, from now on. */
bool mock_failure_was_hit(void);

/* Returns false if the QP had no buffer for it, or is not receiving. */
bool mock_deliver(struct ibv_qp *qp, const struct mock_packet *packet);
void mock_complete_sends(struct ibv_qp *qp);
/* Fails the oldest send and flushes the rest, which leaves the QP in SQE. */
void mock_fail_send(struct ibv_qp *qp);
void mock_break_qp(struct ibv_qp *qp);
void mock_async_event(struct ibv_context *context, struct ibv_async_event event);

uint32_t mock_posted_receives(struct ibv_qp *qp);
uint32_t mock_attached_groups(struct ibv_qp *qp);
struct ibv_qp_attr mock_qp_attr(struct ibv_qp *qp);
struct ibv_ah_attr mock_ah_attr(const void *handle);

void mock_tell_listeners(enum rdma_cm_event_type type);
void mock_lose_groups(void);
/* A request to every listener, from a program that sends no private data. */
void mock_foreign_request(void);

#endif
