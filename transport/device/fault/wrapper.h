/* The fault device itself, and how the faults in force follow the clock. */
#ifndef UDGRAM_DEVICE_FAULT_WRAPPER_H
#define UDGRAM_DEVICE_FAULT_WRAPPER_H

#include "transport/device/fault/lost_event.h"
#include "transport/device/fault/queue.h"

struct fault_device {
	struct device device;
	struct device *inner;
	struct fault_plan *plan;
	struct device_path self;
	struct fault_handles handles;
	struct fault_queue queue;
	struct lost_event lost_event;
	uint32_t shown;	  /* the set of faults whose start has had its effect */
	uint32_t events;  /* the set of device_event_types that wait for next_event() */
	bool gid_missing; /* a gid-change with a length is not yet over */
	bool send_armed;
	bool discarding; /* the last poll threw packets away, so more may wait */
	_Atomic bool dead;
};

static inline struct fault_device *to_fault(struct device *device)
{
	return container_of(device, struct fault_device, device);
}

/* Brings the faults up to date. Returns false if the device is dead. */
bool fault_device_enter(struct fault_device *fault);

/* Ends every operation on the loop's thread: it sets the deadline. */
void fault_device_leave(struct fault_device *fault);

/* A step has succeeded. A fault whose length outlasts it strikes again. */
void fault_device_cure(struct fault_device *fault, enum fault_cure cure);

/* No descriptor speaks for a completion that the wrapper made, or has fetched already. */
bool fault_device_owes_wakeup(const struct fault_device *fault);

bool fault_device_take_event(struct fault_device *fault, struct device_event *event);

/* Whether completions are being kept from the transport for good. */
static inline bool fault_device_holds_cqes(const struct fault_device *fault)
{
	return fault_is_active(fault->plan, FAULT_CQE_HOLD) ||
	       fault_is_active(fault->plan, FAULT_CQ_ERROR);
}

#endif
