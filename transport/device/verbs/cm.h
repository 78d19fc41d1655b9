/*
 * Resolving peers, joining groups and answering others, through librdmacm.
 *
 * All of it happens on a thread of its own, because librdmacm blocks even with a non-blocking
 * channel: rdma_destroy_id() waits for the id's last message to leave a port that may be stalled,
 * rdma_resolve_route() may talk to ibacm, and a join takes the kernel's network lock. The calls
 * here are for the loop's thread, and do not block unless they say so.
 */
#ifndef UDGRAM_DEVICE_VERBS_CM_H
#define UDGRAM_DEVICE_VERBS_CM_H

#include "transport/device/device.h"
#include "transport/device/verbs/cm_record.h"

struct cm;

struct cm_answer {
	struct device_event event; /* RESOLVED, ADDRESS_CHANGE or FATAL */
	bool is_group;
};

/*
 * BLOCKING. Reserves the port of *address; if that is zero, picks one and stores it there. If the
 * CM cannot be used, *why is static text that says why.
 */
int cm_open(struct cm **cm, union netaddr *address, const struct cm_record *record, bool needs_grh,
	    const char **why);

/* BLOCKING. Starts the thread, which tells all who ask that we are at `qpn`. */
int cm_start(struct cm *cm, uint32_t qpn);
void cm_set_qpn(struct cm *cm, uint32_t qpn);

/* After a change of address: the listener is bound to what the address was before. */
void cm_listen_again(struct cm *cm);

/* Starts a resolution, or a join that lasts until cm_cancel(). -ENOBUFS if too many wait. */
int cm_ask(struct cm *cm, const union netaddr *name, bool is_group, uint64_t token);
void cm_cancel(struct cm *cm, uint64_t token);

/* Readable while cm_next_answer() has work. */
int cm_fd(const struct cm *cm);
bool cm_next_answer(struct cm *cm, struct cm_answer *answer);

/*
 * Tells the thread to free the port, leave every group and end. It waits up to 10 ms for the port,
 * which is enough unless the thread is held up. At the latest, cm_destroy() frees it.
 */
void cm_stop(struct cm *cm);

/* BLOCKING. Stops it first, if need be. NULL is ignored. */
void cm_destroy(struct cm *cm);

#endif
