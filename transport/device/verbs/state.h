/* The verbs device as its parts make it up, and the operations that span several of them. */
#ifndef UDGRAM_DEVICE_VERBS_STATE_H
#define UDGRAM_DEVICE_VERBS_STATE_H

#include "transport/device/verbs/cm.h"
#include "transport/device/verbs/path.h"
#include "transport/device/verbs/receiver.h"
#include "transport/device/verbs/sender.h"

/*
 *   RUNNING --a receive shows the QP in ERR--> FAILED
 *   RUNNING, FAILED --drain()--> DRAINING --the receive side goes quiet--> DRAINED
 *   any --reset(), rebuild()--> RUNNING
 */
enum verbs_phase {
	VERBS_RUNNING,
	VERBS_FAILED,
	VERBS_DRAINING,
	VERBS_DRAINED,
	VERBS_SHUT_DOWN
};

struct verbs_events {
	int notice_fd;	  /* readable while `notices` is not zero */
	uint32_t notices; /* a bit for each enum device_event_type that we found out ourselves */
	uint32_t armed;	  /* enum wake_flags */
	bool is_gone;	  /* FATAL has been raised */
};

struct verbs_recovery {
	enum verbs_phase phase;
	uint64_t quiet_at_ns; /* while DRAINING */
	bool last_wqe_reached;
	/* Slots may have left the SRQ with no completion to say which: do not carry it over. */
	bool srq_is_suspect;
	/* What the next refresh() owes its caller, whatever it finds. */
	enum refresh_result owed;
};

struct verbs_state {
	struct device device;
	struct verbs_queues queues;
	struct verbs_domain domain;
	struct verbs_port port;
	struct verbs_origin origin;
	struct verbs_groups groups;
	struct verbs_events events;
	struct verbs_recovery recovery;
	struct cm *cm;
	uint32_t flags; /* enum udg_config_flags */
	struct clock clock;
	struct log *log;
	struct device_path self;
	struct device_path former_self; /* a probe that is still out may be using it */
	struct verbs_sender sender;
	struct verbs_receiver receiver;
};

static inline struct verbs_state *verbs_of(struct device *device)
{
	return container_of(device, struct verbs_state, device);
}

/* events.c */
int verbs_events_open(struct verbs_state *verbs);
void verbs_events_close(struct verbs_state *verbs);
void verbs_raise(struct verbs_state *verbs, enum device_event_type type);
void verbs_withdraw(struct verbs_state *verbs, enum device_event_type type);
int verbs_arm(struct device *device, uint32_t wake_flags);
uint32_t verbs_take_wakeups(struct device *device);
bool verbs_next_event(struct device *device, struct device_event *event);

/* qp_control.c */
int verbs_aim_self_path(struct verbs_state *verbs);
void verbs_publish_identity(struct verbs_state *verbs);
void verbs_keep_receiving(struct verbs_state *verbs);
void verbs_check_after_receive_error(struct verbs_state *verbs);
int verbs_query(struct device *device, struct device_state *state);
int verbs_refresh(struct device *device);
int verbs_resume(struct device *device);
int verbs_drain(struct device *device);
int verbs_reset(struct device *device);
int verbs_rebuild(struct device *device, struct parked_queue **parked);
int verbs_destroy_parked(struct device *device, struct parked_queue *parked);
void verbs_release_parked(struct device *device, struct parked_queue *parked);

#endif
