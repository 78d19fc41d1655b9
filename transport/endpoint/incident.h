/* Saying what happened: one report for each fault, and its events and log lines. */
#ifndef UDGRAM_ENDPOINT_INCIDENT_H
#define UDGRAM_ENDPOINT_INCIDENT_H

#include <stdbool.h>
#include <udgram.h>

#include "transport/device/device.h"
#include "watchdog/recorder.h"

struct incident {
	bool announced; /* its FAULT event is out, so the next step is a STEP */
	struct udg_report report;
	struct udg_flight_entry history[RECORDER_CAPACITY];
};

/* Takes the report, before any step disturbs the queue. `state` is NULL if the device will not say.
 */
void incident_open(struct udg_endpoint *endpoint, enum udg_cause cause,
		   const struct device_state *state, uint64_t alive_at_ns);

/* `why` may be NULL. */
void incident_step(struct udg_endpoint *endpoint, enum udg_step step, const char *why);
void incident_close(struct udg_endpoint *endpoint);

/* A whole incident at once: the poll that finds a lost wake-up is also its cure. */
void incident_lost_wakeup(struct udg_endpoint *endpoint, uint32_t polled, uint64_t alive_at_ns);

#endif
