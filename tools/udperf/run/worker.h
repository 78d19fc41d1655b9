/* One endpoint and the thread that drives it. What it sends and receives is up to its role. */
#ifndef UDPERF_RUN_WORKER_H
#define UDPERF_RUN_WORKER_H

#include "tools/udperf/measure/event_log.h"
#include "tools/udperf/measure/histogram.h"
#include "tools/udperf/measure/reception.h"
#include "tools/udperf/run/board.h"
#include "tools/udperf/run/driver.h"
#include "tools/udperf/run/outbox.h"

#define NO_DATA_PATH "control works but the data path does not"

struct worker;

struct role {
	/* Starts messages until the test is over. NULL if this side starts none. */
	void (*originate)(struct worker *worker);
	/* NULL if nothing is sent to this side. `user` is the worker. */
	void (*receive)(struct udg_endpoint *endpoint, const struct udg_incoming *messages,
			size_t count, void *user);
	/* After each turn, does what had to wait. NULL if this side does not reply. */
	void (*catch_up)(struct worker *worker);
	bool awaits_replies; /* what it receives answers what it sent */
};

static inline bool role_sends(const struct role *role)
{
	return role->originate || role->catch_up;
}

/* How much one worker started, and over how long. */
struct flow {
	uint64_t messages;
	uint64_t duration_ns;
};

#define PINGS_REMEMBERED 4096

/* The state of either end of a latency test. */
struct exchange {
	uint64_t smoothed_rtt_ns;
	uint64_t sent_ns[PINGS_REMEMBERED]; /* by number */
	struct histogram latency;
	uint64_t owed[PINGS_REMEMBERED]; /* a ring of the numbers still to be answered */
	uint64_t owed_head;
	uint64_t owed_tail;
	size_t untimed; /* pings that came in this turn */
};

struct worker {
	/* Set before the thread starts. */
	const struct options *options;
	const struct role *role;
	struct board *board;
	size_t index;
	uint64_t rate; /* this worker's share */
	uint64_t posting_period_ns;
	char target_name[UDG_ADDRESS_MAX];
	struct udg_info info;
	pthread_t thread;
	int cpu; /* or -1 */

	/* Set before STAGE_DRAIN is released. */
	struct flow incoming;
	uint64_t fabric_delay_ns;

	/* The thread's own, until it has finished the stage that sets them. */
	struct driver driver;
	struct outbox outbox;
	udg_peer_id target;
	bool target_ready;
	json_t *first_path;	   /* NULL if this side sends nothing */
	json_t *last_paths;	   /* all of them, as it closed or just before it gave up */
	_Atomic uint32_t backends; /* those that its messages have taken so far */
	bool blocked;		   /* until on_writable */
	bool flushing;
	uint64_t start_ns;
	uint64_t schedule_ns; /* with --rate, when message zero was due */
	uint64_t accepted_ns; /* when the test last moved forward */
	uint64_t next_posting_ns;
	size_t cues_taken;
	struct progress progress;
	struct flow outgoing;
	double cpu_share;
	struct udg_stats final_stats;
	struct event_log events;
	struct timeline outstanding;
	struct reception reception;
	struct exchange exchange;
};

/* Opens the endpoint, on the caller's thread. Returns as udg_open() does. */
int worker_open(struct worker *worker, const char *bind, struct udg_error *error);
void worker_close(struct worker *worker);

/* One turn of the endpoint, as driver_turn(), and the upkeep that goes with it. */
void worker_turn(struct worker *worker, uint64_t wake_ns);

/* Offers what the outbox has prepared. Returns whether the library took any of it. */
bool worker_send(struct worker *worker);

/* How many more messages the test asks for: zero once it is over. */
uint64_t worker_remaining(struct worker *worker);

/* With --rate: when the message of this number is due. */
static inline uint64_t worker_due_ns(const struct worker *worker, uint64_t number)
{
	return worker->schedule_ns + number / worker->rate * SECOND +
	       number % worker->rate * SECOND / worker->rate;
}

/* Sets `last_paths`. */
void worker_survey(struct worker *worker);

/* The time of the first data, which fault times count from. */
uint64_t worker_origin_ns(const struct worker *worker);

/* Ends the test for every worker. */
void worker_fail(struct worker *worker, const char *what, const char *why);

#endif
