/* The fault device itself, and how the faults in force follow the clock. */
#ifndef UDGRAM_DEVICE_FAULT_WRAPPER_H
#define UDGRAM_DEVICE_FAULT_WRAPPER_H

#include "transport/device/fault/lost_event.h"
#include "transport/device/fault/queue.h"

/* What run_command() is to do for the CONTROL operation under way, once any hang is over. */
enum fault_command {
	FAULT_COMMAND_NONE,
	FAULT_COMMAND_WAIT, /* nothing more */
	FAULT_COMMAND_LINE, /* allocate the delay line */
	FAULT_COMMAND_INNER /* run the inner device's command */
};

struct fault_device {
	struct device device;
	struct device *inner;
	struct fault_plan *plan;
	struct device_path self;
	struct fault_handles handles;
	struct fault_queue queue;
	struct lost_event lost_event;
	enum fault_command command;
	struct feed *next_feed; /* for the QP that a rebuild is making */
	uint32_t shown;		/* the set of faults whose start has had its effect */
	uint32_t events;	/* the set of device_event_types that wait for next_event() */
	bool gid_missing;	/* a gid-change with a length is not yet over */
	bool is_adopted;	/* the loop's thread has used the device since start() */
	bool line_requested;	/* start() allocated the delay line, or upkeep was asked for */
	bool send_armed;
	bool discarding; /* the last poll threw packets away, so more may wait */
	_Atomic bool dead;
};

static inline struct fault_device *to_fault(struct device *device)
{
	return container_of(device, struct fault_device, device);
}

/* Shows the transport the inner device's identity. */
static inline void fault_device_mirror(struct fault_device *fault)
{
	fault->device.identity = fault->inner->identity;
}

/* Brings the faults up to date. Returns false if the device is dead. */
bool fault_device_enter(struct fault_device *fault);

/* Ends every operation on the loop's thread: it sets the deadline. */
void fault_device_leave(struct fault_device *fault);

/* Issues whatever can go, at a time when the transport has not posted or polled. */
void fault_device_pump(struct fault_device *fault);

/* A step has succeeded. A fault whose length outlasts it strikes again. */
void fault_device_cure(struct fault_device *fault, enum fault_cure cure);

/* A completion that the wrapper made, or has fetched already, makes no descriptor readable. */
bool fault_device_wakeup_is_due(const struct fault_device *fault);

bool fault_device_take_event(struct fault_device *fault, struct device_event *event);

/* Whether completions are being kept from the transport for good. */
static inline bool fault_device_holds_cqes(const struct fault_device *fault)
{
	return fault_is_active(fault->plan, FAULT_CQE_HOLD) ||
	       fault_is_active(fault->plan, FAULT_CQ_ERROR);
}

#endif
