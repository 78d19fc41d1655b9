/*
 * The recovery ladder: which step the evidence supports, and how long to wait before taking it.
 * Like the watchdog it is pure; taking the step is the transport's job.
 */
#ifndef UDGRAM_WATCHDOG_LADDER_H
#define UDGRAM_WATCHDOG_LADDER_H

#include <stdbool.h>
#include <stdint.h>

struct evidence {
	bool device_lost;
	bool port_down;
	bool address_missing; /* its GID or P_Key is no longer on the port */
	bool cq_broken;	      /* it overran, or can no longer be polled */
	bool qp_broken;	      /* in ERR, refusing posts, or with a P_Key index that has moved */
	bool stalled;	      /* the watchdog's verdict */
	bool send_error;      /* the QP is in SQE */
	bool paths_stale;     /* address handles must be made again */
};

/* From the cheapest to the dearest. */
enum remedy {
	REMEDY_NONE,
	REMEDY_WAIT,
	REMEDY_RESUME,
	REMEDY_RESET,
	REMEDY_REBUILD,
	REMEDY_REOPEN
};

struct ladder {
	uint64_t first_backoff_ns;
	uint64_t max_backoff_ns;
	uint64_t calm_ns; /* working for this long ends a run of faults */
	uint64_t cured_at_ns;
	uint32_t steps;		  /* taken in this run of faults */
	uint32_t failed_rebuilds; /* in a row */
	enum remedy unproven;	  /* the last step, until a good completion follows it */
};

void ladder_init(struct ladder *ladder, uint64_t stall_timeout_ns, uint64_t max_backoff_ns);

/* A new fault, in a queue that was last seen working at `alive_at_ns`. */
void ladder_fault(struct ladder *ladder, uint64_t alive_at_ns);

enum remedy ladder_choose(const struct ladder *ladder, const struct evidence *evidence);
uint64_t ladder_backoff_ns(const struct ladder *ladder);

void ladder_step_taken(struct ladder *ladder, enum remedy remedy);

/* A step could not be carried out. The next one waits, however early in the run it is. */
void ladder_step_failed(struct ladder *ladder);

/* The device would not make a new QP. */
void ladder_rebuild_refused(struct ladder *ladder);

void ladder_cured(struct ladder *ladder, uint64_t now_ns);

#endif
