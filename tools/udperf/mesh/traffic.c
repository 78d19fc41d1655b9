#include "tools/udperf/mesh/traffic.h"

#include <errno.h>
#include <stdlib.h>

#include "tools/udperf/measure/paths.h"
#include "tools/udperf/measure/payload.h"
#include "tools/udperf/measure/sequence.h"
#include "tools/udperf/support/json.h"
#include "tools/udperf/support/util.h"

/* The stamp of a message: its kind, the sender's rank, and a number. */
#define STAMP_KIND_SHIFT 62
#define STAMP_RANK_SHIFT 46
#define STAMP_NUMBER_MASK ((UINT64_C(1) << STAMP_RANK_SHIFT) - 1)

#define BURST_MAX 32
#define CREDITS_IN_A_WINDOW 4
/* How long a window stays shut before its sender asks for credit. */
#define NUDGE_INTERVAL (50 * MILLISECOND)
/* A rank that was off its core must not make up for it in one burst that overruns the rest. */
#define CATCH_UP_SECONDS 0.02

enum stamp_kind {
	STAMP_DATA,   /* with its sequence number */
	STAMP_CREDIT, /* every number below this one has arrived or is lost */
	STAMP_NUDGE   /* this many were sent, so if they or their credit were lost, credit them */
};

struct link {
	udg_peer_id peer; /* zero if this rank has nothing to do with that one */

	uint32_t backends; /* that have carried its messages */
	bool open;
	uint64_t sent;
	uint64_t limit; /* of `sent` */
	uint64_t headway_ns;
	uint64_t sending_ns;
	bool made_headway; /* since the last nudge */

	uint64_t creditable;
	uint64_t credited;
	bool nudged;
	uint64_t corrupt;
	struct sequence sequence;
};

static uint64_t make_stamp(const struct traffic *traffic, enum stamp_kind kind, uint64_t number)
{
	return (uint64_t)kind << STAMP_KIND_SHIFT | (uint64_t)traffic->rank << STAMP_RANK_SHIFT |
	       number;
}

static bool send_stamp(const struct traffic *traffic, const struct link *link, enum stamp_kind kind,
		       uint64_t number)
{
	uint8_t message[STAMP_BYTES];

	payload_stamp(message, make_stamp(traffic, kind, number));
	return udg_send(traffic->endpoint, link->peer, message, sizeof(message), UDG_SEND_MORE) ==
	       0;
}

bool traffic_init(struct traffic *traffic, struct udg_endpoint *endpoint,
		  const struct mesh_plan *plan, uint32_t rank, uint64_t patience_ns)
{
	*traffic = (struct traffic){
		.endpoint = endpoint,
		.plan = *plan,
		.rank = rank,
		.links = calloc(plan->ranks, sizeof(*traffic->links)),
		.payload = calloc(1, plan->size),
		.turn = (rank + 1) % plan->ranks,
		.patience_ns = patience_ns,
	};
	return traffic->links && traffic->payload;
}

void traffic_free(struct traffic *traffic)
{
	free(traffic->links);
	free(traffic->payload);
	*traffic = (struct traffic){ 0 };
}

bool traffic_connect(struct traffic *traffic, uint32_t other, const char *address,
		     struct udg_error *error)
{
	if (!plan_has_pair(&traffic->plan, traffic->rank, other) &&
	    !plan_has_pair(&traffic->plan, other, traffic->rank))
		return true;
	return udg_peer_add(traffic->endpoint, address, &traffic->links[other].peer) == 0 ||
	       fail(error, "cannot reach rank %u: %s", other, udg_last_error(traffic->endpoint));
}

bool traffic_is_connecting(const struct traffic *traffic)
{
	for (uint32_t other = 0; other < traffic->plan.ranks; other++) {
		if (peer_info(traffic->endpoint, traffic->links[other].peer).state ==
		    UDG_PEER_RESOLVING)
			return true;
	}
	return false;
}

uint32_t traffic_backends(const struct traffic *traffic)
{
	uint32_t backends = 0;

	for (uint32_t other = 0; other < traffic->plan.ranks; other++)
		backends |= backends_of(
			peer_info(traffic->endpoint, traffic->links[other].peer).backend);
	return backends;
}

void traffic_note_path(struct traffic *traffic, udg_peer_id peer, enum udg_backend backend)
{
	for (uint32_t other = 0; other < traffic->plan.ranks; other++) {
		if (traffic->links[other].peer == peer)
			traffic->links[other].backends |= backends_of(backend);
	}
}

void traffic_start(struct traffic *traffic, uint64_t now_ns)
{
	traffic->start_ns = now_ns;
	for (uint32_t other = 0; other < traffic->plan.ranks; other++) {
		struct link *link = &traffic->links[other];

		link->open = link->peer && plan_has_pair(&traffic->plan, traffic->rank, other);
		link->limit = traffic->plan.rate ? UINT64_MAX : traffic->plan.window;
		link->headway_ns = now_ns;
		link->backends = backends_of(peer_info(traffic->endpoint, link->peer).backend);
		traffic->open_links += link->open;
	}
}

static void close_link(struct traffic *traffic, struct link *link, uint64_t now_ns)
{
	if (!link->open)
		return;
	link->open = false;
	link->sending_ns = now_ns - traffic->start_ns;
	traffic->open_links--;
}

void traffic_stop(struct traffic *traffic, uint64_t now_ns)
{
	for (uint32_t other = 0; other < traffic->plan.ranks; other++)
		close_link(traffic, &traffic->links[other], now_ns);
}

/* ---- Receiving -------------------------------------------------------------------------- */

void traffic_receive(struct traffic *traffic, const struct udg_incoming *message)
{
	if (!traffic->links || message->length < STAMP_BYTES)
		return;

	const uint64_t stamp = payload_sequence(message->data, message->length, 0);
	const uint64_t other = (uint16_t)(stamp >> STAMP_RANK_SHIFT);
	const uint64_t number = stamp & STAMP_NUMBER_MASK;
	if (other >= traffic->plan.ranks)
		return;

	struct link *link = &traffic->links[other];
	switch (stamp >> STAMP_KIND_SHIFT) {
	case STAMP_CREDIT:
		link->limit = larger(link->limit, number + traffic->plan.window);
		link->made_headway = true;
		/* Only now, or a short run would time how fast its messages were queued. */
		if (number > 0 && number == traffic->plan.iterations)
			close_link(traffic, link, monotonic_ns());
		break;
	case STAMP_NUDGE:
		link->creditable = larger(link->creditable, number);
		link->nudged = true;
		break;
	default:
		traffic->arrivals++;
		if (message->length != traffic->plan.size ||
		    (traffic->plan.verify &&
		     !payload_intact(message->data, message->length, stamp)))
			link->corrupt++;
		else if (sequence_record(&link->sequence, number))
			link->creditable = larger(link->creditable, number + 1);
	}
}

/* A credit that cannot be sent now is still owed on the next turn. */
static void send_credits(struct traffic *traffic)
{
	const uint64_t worth_sending = (traffic->plan.window - 1) / CREDITS_IN_A_WINDOW + 1;

	for (uint32_t other = 0; other < traffic->plan.ranks; other++) {
		struct link *link = &traffic->links[other];

		if ((link->nudged || link->creditable - link->credited >= worth_sending) &&
		    send_stamp(traffic, link, STAMP_CREDIT, link->creditable)) {
			link->credited = link->creditable;
			link->nudged = false;
		}
	}
}

/* ---- Sending ---------------------------------------------------------------------------- */

static uint64_t send_limit(const struct traffic *traffic, const struct link *link)
{
	return smaller(link->limit,
		       traffic->plan.iterations ? traffic->plan.iterations : UINT64_MAX);
}

static void nudge_links(struct traffic *traffic, uint64_t now_ns)
{
	for (uint32_t other = 0; other < traffic->plan.ranks; other++) {
		struct link *link = &traffic->links[other];

		if (link->made_headway)
			link->headway_ns = now_ns;
		else if (traffic->plan.iterations &&
			 now_ns - link->headway_ns > traffic->patience_ns)
			close_link(traffic, link, now_ns);
		else if (link->open && link->sent >= send_limit(traffic, link))
			send_stamp(traffic, link, STAMP_NUDGE, link->sent);
		link->made_headway = false;
	}
	traffic->next_nudge_ns = now_ns + NUDGE_INTERVAL;
}

/* Returns how many it sent, or a negative errno. */
static int send_burst(struct traffic *traffic, struct link *link, uint64_t most)
{
	const struct mesh_plan *plan = &traffic->plan;
	const uint32_t flags = UDG_SEND_MORE | (plan->reliable ? UDG_SEND_RELIABLE : 0U);
	const uint64_t limit = send_limit(traffic, link);
	int count = 0;

	for (; (uint64_t)count < most && link->sent < limit; count++, link->sent++) {
		const uint64_t stamp = make_stamp(traffic, STAMP_DATA, link->sent);

		if (plan->verify)
			payload_fill(traffic->payload, plan->size, stamp);
		else
			payload_stamp(traffic->payload, stamp);

		const int result = udg_send(traffic->endpoint, link->peer, traffic->payload,
					    plan->size, flags);
		if (result < 0)
			return result == -EAGAIN ? count : result;
	}
	return count;
}

static uint64_t messages_due(struct traffic *traffic, uint64_t now_ns)
{
	const double rate = (double)traffic->plan.rate;
	const uint64_t scheduled = (uint64_t)(rate * to_seconds(now_ns - traffic->start_ns)) + 1;
	const uint64_t backlog_max = (uint64_t)(rate * CATCH_UP_SECONDS) + 1;

	traffic->paced = larger(traffic->paced, excess(scheduled, backlog_max));
	return excess(scheduled, traffic->paced);
}

/* Gives each open link one burst. Returns how many messages went, or a negative errno. */
static int send_round(struct traffic *traffic, uint64_t due, uint64_t now_ns)
{
	const uint64_t burst = smaller(larger(due / traffic->open_links, 1), BURST_MAX);
	const uint32_t first = traffic->turn;
	int total = 0;

	for (uint32_t i = 0; i < traffic->plan.ranks && (uint64_t)total < due; i++) {
		const uint32_t other = (first + i) % traffic->plan.ranks;
		struct link *link = &traffic->links[other];
		const int count = link->open ? send_burst(traffic, link, burst) : 0;

		if (count < 0)
			return count;
		if (count == 0)
			continue;
		total += count;
		/* So that a queue which fills does not always cut off the same ranks. */
		traffic->turn = (other + 1) % traffic->plan.ranks;
		if (traffic->plan.rate)
			link->made_headway = true;
		if (link->sent == traffic->plan.iterations && traffic->plan.rate)
			close_link(traffic, link, now_ns);
		else if (link->sent == traffic->plan.iterations)
			send_stamp(traffic, link, STAMP_NUDGE, link->sent);
	}
	traffic->paced += (uint64_t)total;
	return total;
}

int traffic_pump(struct traffic *traffic, uint64_t now_ns, struct udg_error *error)
{
	const struct mesh_plan *plan = &traffic->plan;
	const int idle_ms = NUDGE_INTERVAL / MILLISECOND;

	if (!plan->rate)
		send_credits(traffic);
	if (now_ns >= traffic->next_nudge_ns)
		nudge_links(traffic, now_ns);
	if (plan->duration_ns && now_ns - traffic->start_ns >= plan->duration_ns)
		traffic_stop(traffic, now_ns);
	if (traffic->open_links == 0)
		return idle_ms;

	const uint64_t due = plan->rate ? messages_due(traffic, now_ns) : UINT64_MAX;
	const int sent = send_round(traffic, due, now_ns);
	if (sent < 0) {
		(void)fail(error, "cannot send: %s", udg_last_error(traffic->endpoint));
		return -1;
	}
	if (sent > 0)
		return 0;
	return due == 0 ? 1 : idle_ms;
}

json_t *traffic_accounts(const struct traffic *traffic)
{
	json_t *accounts = json_array();

	for (uint32_t other = 0; other < traffic->plan.ranks; other++) {
		const struct link *link = &traffic->links[other];
		json_t *entry = json_object();

		put_text(entry, "backend", backends_name(link->backends));
		json_object_set_new(entry, "path", path_describe(traffic->endpoint, link->peer));
		put_count(entry, "sent", link->sent);
		put_count(entry, "retransmits",
			  peer_info(traffic->endpoint, link->peer).tx_retransmits);
		put_real(entry, "seconds", to_seconds(link->sending_ns));
		put_count(entry, "received", sequence_received(&link->sequence));
		put_count(entry, "duplicates", link->sequence.duplicates);
		put_count(entry, "reordered", link->sequence.reordered);
		put_count(entry, "corrupt", link->corrupt);
		json_array_append_new(accounts, entry);
	}
	return accounts;
}
