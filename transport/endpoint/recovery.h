/*
 * Takes an endpoint from a fault back to health. The ladder chooses each step and steps.c carries
 * it out; this holds the state between turns, so that no step keeps the caller's loop waiting.
 * docs/recovery.md has the diagram.
 */
#ifndef UDGRAM_ENDPOINT_RECOVERY_H
#define UDGRAM_ENDPOINT_RECOVERY_H

#include "transport/queue/tx_ring.h"
#include "watchdog/ladder.h"

enum recovery_state {
	RECOVERY_HEALTHY,
	RECOVERY_WAITING_FOR_PORT,
	RECOVERY_BACKING_OFF,
	RECOVERY_DRAINING,
	RECOVERY_REOPENING, /* a helper thread has the job */
	RECOVERY_REBINDING, /* unposted sends need new paths */
	RECOVERY_PROVING,   /* the step is done; a good completion will show that it worked */
	RECOVERY_STATE_COUNT
};

struct recovery {
	enum recovery_state state;
	bool alarm;	      /* something has been reported that nobody has looked into */
	bool address_suspect; /* refresh the device before trusting it */
	bool paths_dead;      /* their source GID has gone, and a send on one would break the QP */
	bool disabled;
	struct evidence evidence; /* it stands until a step deals with it */
	struct ladder ladder;
	enum remedy planned;  /* while draining */
	uint64_t deadline_ns; /* of the next look */
	uint64_t limit_ns;    /* of a drain, or of rebinding */
	uint32_t looks;	      /* polls during a drain, or probes during a proof */
	uint64_t tail;	      /* on entering the state; a good completion past it is news */
	uint64_t stall_timeout_ns;
	uint32_t invalid_domains; /* reopened, would not start, and are not yet destroyed */
};

void recovery_init(struct recovery *recovery, const struct udg_config *config);

/* What the rest of the turn has seen. They only take note. */
void recovery_stalled(struct udg_endpoint *endpoint);
void recovery_cq_failed(struct udg_endpoint *endpoint, int error);
void recovery_device_event(struct udg_endpoint *endpoint, enum device_event_type type);

/* Its part of a turn. Returns whether it changed state, and so wants another. */
bool recovery_run(struct udg_endpoint *endpoint);

/* The end of the job that steps_begin_reopen() started. */
void recovery_reopened(struct udg_endpoint *endpoint, int result, const char *why);

static inline bool recovery_expects_completions(const struct recovery *recovery)
{
	return recovery->state == RECOVERY_HEALTHY || recovery->state == RECOVERY_PROVING;
}

static inline bool recovery_has_news(const struct recovery *recovery, const struct tx_ring *ring)
{
	return (recovery->alarm || ring->trouble) && recovery_expects_completions(recovery);
}

static inline bool recovery_is_due(const struct recovery *recovery, const struct tx_ring *ring)
{
	return recovery->state != RECOVERY_HEALTHY || recovery->alarm || ring->trouble;
}

#endif
