/* One context in plain verbs, with a QP that sends and one that receives. */
#ifndef UDGRAM_TESTS_MLX5_TESTS_RIG_H
#define UDGRAM_TESTS_MLX5_TESTS_RIG_H

#include <infiniband/mlx5dv.h>

#include "tests/mlx5/control/control.h"
#include "tests/support/test.h"

enum {
	QKEY = 0x11111111,
	DEPTH = 16,
	GRH = 40,
	SLOT_BYTES = 8192,
	MEMORY_BYTES = 2 * SLOT_BYTES,
};

/* A QP with one CQ for both of its queues. */
struct end {
	struct ibv_cq *cq;
	struct ibv_qp *qp;
};

extern struct rig {
	struct ibv_context *context;
	struct ibv_comp_channel *channel;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	uint8_t *out, *in; /* the two slots of the region */
	struct end a, b;
	struct ibv_ah *ah; /* from a to b */
} rig;

/* Returns NULL if there is no device. Events are read without blocking. */
struct ibv_context *open_device(void);

/* `a` is on port 1. Closing checks that no misuse was recorded. */
void rig_open(uint8_t port_of_b);
void rig_close(void);
void rig_aim(struct ibv_ah_attr path);

struct ibv_qp *create_qp(struct ibv_cq *cq, struct ibv_srq *srq);
void bring_up(struct ibv_qp *qp, uint8_t port, uint16_t pkey_index);
void restart(struct ibv_qp *qp, uint8_t port, uint16_t pkey_index);
int move_to(struct ibv_qp *qp, enum ibv_qp_state state);

/* The model does all the work that is waiting before it answers this. */
enum ibv_qp_state state_of(struct ibv_qp *qp);
struct ibv_port_attr port_of(uint8_t port);

struct ibv_sge sge_of(const uint8_t *bytes, uint32_t length);
struct ibv_send_wr send_to_b(struct ibv_sge *sge);
void post(struct ibv_qp *qp, struct ibv_send_wr wr);
void post_send(struct ibv_sge sge);
void post_receive(struct ibv_sge sge);

struct ibv_wc expect_wc(struct ibv_cq *cq, enum ibv_wc_status status);
void expect_no_wc(struct ibv_cq *cq);
struct ibv_async_event expect_event(enum ibv_event_type type);
void expect_misuse(const char *part);
bool is_readable(int fd, int timeout_ms);

/* Each sends 64 bytes from a to b. The second checks which of the port's counters took the loss. */
struct ibv_wc expect_delivery(void);
void expect_loss(uint32_t port, enum counter counter);

#endif
