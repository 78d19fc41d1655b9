/*
 * One rank's messages to and from all the others.
 *
 * With no fixed rate, a sender stays within a window of the last message that each receiver has
 * credited. No receiver is then overrun, however the ranks are scheduled, so what is lost was lost
 * by an adapter or the fabric.
 */
#ifndef UDPERF_MESH_TRAFFIC_H
#define UDPERF_MESH_TRAFFIC_H

#include "tools/udperf/mesh/plan.h"

struct link;

/* All zero until traffic_init(), and meanwhile deaf. */
struct traffic {
	struct udg_endpoint *endpoint;
	struct mesh_plan plan;
	uint32_t rank;
	struct link *links; /* one for each rank */
	uint8_t *payload;
	uint32_t turn;	     /* the link that sends first next time */
	uint32_t open_links; /* those that have more to send */
	uint64_t patience_ns;
	uint64_t start_ns;
	uint64_t next_nudge_ns;
	uint64_t paced; /* messages of the fixed rate that were sent or passed over */
	uint64_t arrivals;
};

/* A link that makes no headway for `patience_ns` gives up the rest of its iterations. */
bool traffic_init(struct traffic *traffic, struct udg_endpoint *endpoint,
		  const struct mesh_plan *plan, uint32_t rank, uint64_t patience_ns);
void traffic_free(struct traffic *traffic);

/* Does nothing for a rank that this one has no messages for or from. */
bool traffic_connect(struct traffic *traffic, uint32_t other, const char *address,
		     struct udg_error *error);
bool traffic_is_connecting(const struct traffic *traffic);

/* The back ends of the paths that are in use now. */
uint32_t traffic_backends(const struct traffic *traffic);
void traffic_note_path(struct traffic *traffic, udg_peer_id peer, enum udg_backend backend);

void traffic_start(struct traffic *traffic, uint64_t now_ns);
void traffic_stop(struct traffic *traffic, uint64_t now_ns);

/* Sends what is due. Returns the milliseconds until more may be, or -1 after an error. */
int traffic_pump(struct traffic *traffic, uint64_t now_ns, struct udg_error *error);
void traffic_receive(struct traffic *traffic, const struct udg_incoming *message);

/* An entry for each rank. */
json_t *traffic_accounts(const struct traffic *traffic);

#endif
