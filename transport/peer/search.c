#include "transport/peer/search.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "transport/peer/contact.h"
#include "transport/support/error.h"

/* A job names its peer by id, since the peer may be gone by the time that it is done. */
struct search_job {
	struct job job;
	struct peers *peers;
	udg_peer_id peer;
	uint16_t search;
	int result;
};

struct lookup_job {
	struct search_job base;
	struct host_port name;
	int family;
	union netaddr address;
	struct udg_error error;
};

static void fail(struct peers *peers, struct peer *peer, int error, const char *why)
{
	peer->phase = SEARCH_IDLE;
	contact_search_failed(peers, peer, error, why);
}

/* Evicted peers leave their jobs behind, so a flood of strangers needs a bound of its own. */
static void *job_create(struct peers *peers, struct peer *peer, size_t size)
{
	struct search_job *job = peers->jobs < 2 * peers->table.limit ? calloc(1, size) : NULL;

	if (!job) {
		fail(peers, peer, -ENOMEM, "out of memory");
		return NULL;
	}
	*job = (struct search_job){ .peers = peers, .peer = peer->id, .search = peer->search };
	peers->jobs++;
	return job;
}

/* The peer that still waits for this job, or NULL. */
static struct peer *job_finish(const struct search_job *job)
{
	struct peer *peer = peer_table_get(&job->peers->table, job->peer);

	job->peers->jobs--;
	return peer && peer->id == job->peer && peer->search == job->search ? peer : NULL;
}

/* ---- The address handle ----------------------------------------------------------------- */

void search_ah_created(struct peers *peers, const struct rail_notice *notice)
{
	struct peer *peer = peer_table_get(&peers->table, notice->tag);

	if (!peer || peer->id != notice->tag || peer->search != notice->serial) {
		if (notice->ah)
			rail_retire_ah(peers->rail, notice->ah);
	} else if (notice->ah) {
		peer->phase = SEARCH_IDLE;
		contact_path_found(peers, peer, notice->ah, &notice->route->address);
	} else {
		fail(peers, peer, notice->error, error_text(notice->error));
	}
}

static void make_path(struct peers *peers, struct peer *peer, const struct route *route)
{
	const int result = rail_create_ah(peers->rail, route, peer->id, peer->search);

	peer->phase = SEARCH_PATH;
	if (result < 0)
		fail(peers, peer, result, error_text(result));
}

/* ---- The fabric address ----------------------------------------------------------------- */

static void fail_resolve(struct peers *peers, struct peer *peer, int error)
{
	fail(peers, peer, error,
	     error == -EPROTO ? "what answers there speaks another protocol" : error_text(error));
}

static void resolve(struct peers *peers, struct peer *peer)
{
	struct route route = { 0 };
	const int result = rail_resolve(peers->rail, &peer->address, peer->id, &route);

	peer->phase = SEARCH_RESOLVE;
	if (result < 0)
		fail_resolve(peers, peer, result);
	else if (result > 0)
		make_path(peers, peer, &route);
}

void search_resolved(struct peers *peers, const struct rail_notice *event)
{
	struct peer *peer = peer_table_get(&peers->table, event->tag);

	if (!peer || (peer->phase != SEARCH_RESOLVE && !peer->is_group))
		return;
	peer->search++;
	if (event->error)
		fail_resolve(peers, peer, event->error);
	else
		make_path(peers, peer, event->route);
}

/* ---- The IP address --------------------------------------------------------------------- */

static void lookup_run(struct job *job)
{
	struct lookup_job *self = container_of(job, struct lookup_job, base.job);

	self->base.result = netaddr_lookup(&self->name, self->family, &self->address, &self->error);
}

static void lookup_done(struct job *job, bool abandoned)
{
	struct lookup_job *self = container_of(job, struct lookup_job, base.job);
	struct peer *peer = abandoned ? NULL : job_finish(&self->base);
	struct peers *peers = self->base.peers;

	if (peer && self->base.result == 0)
		peer_set_address(peers, peer, &self->address);
	/* While the name service is down, the address that it last gave is the best guess. */
	if (peer && peer->address.any.sa_family != AF_UNSPEC)
		resolve(peers, peer);
	else if (peer)
		fail(peers, peer, self->base.result, self->error.message);
	free(self);
}

static void look_up(struct peers *peers, struct peer *peer)
{
	struct lookup_job *self = job_create(peers, peer, sizeof(*self));

	if (!self)
		return;
	self->base.job =
		(struct job){ .lane = JOB_LANE_LOOKUP, .run = lookup_run, .done = lookup_done };
	(void)snprintf(self->name.host, sizeof(self->name.host), "%s", peer->host);
	self->name.port = peer->port;
	self->family = peers->config.family;
	peer->phase = SEARCH_LOOKUP;
	worker_submit(peers->context->worker, &self->base.job);
}

/* ---- Starting and stopping -------------------------------------------------------------- */

static void abandon_jobs(struct peer *peer)
{
	peer->phase = SEARCH_IDLE;
	peer->search++;
}

void search_cancel(struct peers *peers, struct peer *peer)
{
	if (peer->phase == SEARCH_RESOLVE || peer->is_group)
		rail_cancel(peers->rail, peer->id);
	abandon_jobs(peer);
}

void search_start(struct peers *peers, struct peer *peer, enum search_start start)
{
	const bool has_address = peer->address.any.sa_family != AF_UNSPEC;

	/* A join takes the place of the one before, so a member goes on hearing meanwhile. */
	if (peer->is_group)
		abandon_jobs(peer);
	else
		search_cancel(peers, peer);
	if (rail_state(peers->rail) == RAIL_GONE)
		return; /* the reopen starts every search again */
	if (peer->host && (start == SEARCH_FROM_HOST || !has_address))
		look_up(peers, peer);
	else if (has_address && !(start == SEARCH_FROM_SOURCE && peer->source.qpn))
		resolve(peers, peer);
	else
		make_path(peers, peer,
			  &(struct route){ .address = peer->source,
					   .qkey = peers->config.raw ? peer->qkey : 0 });
}
