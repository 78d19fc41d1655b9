/* One entry for each local fault of an endpoint, with the first few flight records. */
#ifndef UDPERF_MEASURE_EVENT_LOG_H
#define UDPERF_MEASURE_EVENT_LOG_H

#include <jansson.h>
#include <stdbool.h>
#include <udgram.h>

#define EVENT_LOG_MAX 1024
#define FLIGHT_RECORDS_MAX 4

struct incident {
	uint64_t time_ns; /* when it was noticed */
	uint64_t detect_ns;
	uint64_t recover_ns;
	enum udg_cause cause;
	enum udg_step step;
	bool recovered;
};

/* All zero is an empty log. */
struct event_log {
	uint64_t count; /* of all faults; the first EVENT_LOG_MAX are kept */
	bool open;	/* the latest has not recovered */
	struct incident incidents[EVENT_LOG_MAX];
	json_t *flight_records[FLIGHT_RECORDS_MAX];
};

/* Call it from on_event, with every event. */
void event_log_record(struct event_log *log, struct udg_endpoint *endpoint,
		      const struct udg_event *event);

/* Appends to a report's "events" and "flight_records". `origin_ns` is the time of first data. */
void event_log_export(const struct event_log *log, const char *side, uint64_t origin_ns,
		      json_t *events, json_t *flight_records);

void event_log_clear(struct event_log *log);

/* The report of the endpoint's latest fault, for the caller to free; or NULL. */
char *flight_record_format(struct udg_endpoint *endpoint, enum udg_format format);

#endif
