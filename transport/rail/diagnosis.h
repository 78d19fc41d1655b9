/* Gathers the evidence of what is wrong with a rail, for the ladder to choose a step by. */
#ifndef UDGRAM_RAIL_DIAGNOSIS_H
#define UDGRAM_RAIL_DIAGNOSIS_H

#include "transport/rail/qp.h"
#include "watchdog/ladder.h"

/* How far the asking of the device has come. */
enum examination {
	EXAMINATION_NONE,
	EXAMINATION_QUERY,
	EXAMINATION_REFRESH
};

struct diagnosis {
	bool alarm;	      /* something has been reported that nobody has looked into */
	bool address_suspect; /* the device must be refreshed before it is trusted */
	bool address_changed; /* a bond may have moved it, so ask even if the port is down */
	bool ahs_invalid;     /* their source GID has gone, and a send on one would break the QP */
	struct evidence evidence; /* it stands until a step deals with it */
	enum examination examination;
	uint32_t gid_index; /* as it was before the refresh */
	bool has_state;	    /* the last examination got an answer */
	struct device_state state;
};

/* These three only take note, and raise the alarm. */
void diagnosis_note_stall(struct diagnosis *diagnosis);
void diagnosis_note_event(struct diagnosis *diagnosis, enum device_event_type type);
void diagnosis_take_ring_trouble(struct diagnosis *diagnosis, struct tx_ring *ring);

/* Asks the device how it is. Returns false while a command is out; call it again after that. */
bool diagnosis_examine(struct diagnosis *diagnosis, struct queue_pair *qp);

enum udg_cause diagnosis_cause(const struct diagnosis *diagnosis);

#endif
