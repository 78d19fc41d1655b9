#include "transport/endpoint/steps.h"

#include <stdlib.h>

#include "transport/endpoint/attach.h"
#include "transport/endpoint/endpoint.h"
#include "transport/peer/contact.h"
#include "transport/queue/parking.h"

#define MAX_PARKED (ARENA_BANKS_MAX - 1)

int steps_resume(struct udg_endpoint *endpoint, bool from_send_error)
{
	struct device *device = context_device(&endpoint->context);
	const int result = from_send_error ? device->ops->resume(device) : 0;

	endpoint->context.stats.resumes += result == 0;
	return result;
}

int steps_reset(struct udg_endpoint *endpoint)
{
	struct device *device = context_device(&endpoint->context);
	const int result = device->ops->reset(device);

	if (result < 0)
		return result;
	tx_ring_reset(&endpoint->ring);
	endpoint->context.stats.resets++;
	return 0;
}

int steps_rebuild(struct udg_endpoint *endpoint)
{
	struct domain *domain = endpoint->context.domain;
	struct parked_queue *parked;
	struct tx_store *store;
	int result;

	if (endpoint->context.stats.parked >= MAX_PARKED)
		return -EBUSY;
	result = tx_store_create(domain, endpoint->ring.depth, &store);
	if (result < 0)
		return result;
	result = domain->device->ops->rebuild(domain->device, &parked);
	if (result < 0) {
		tx_store_put(store);
		return result;
	}
	tx_ring_park(&endpoint->ring, parked);
	tx_ring_move(&endpoint->ring, store);
	endpoint->context.stats.rebuilds++;
	return 0;
}

void steps_tell_peers(struct udg_endpoint *endpoint, bool paths_stale)
{
	const struct device *device = context_device(&endpoint->context);

	if (paths_stale || device->identity.address.qpn != endpoint->raw_address.qpn)
		contact_announce(&endpoint->peers, paths_stale);
	attach_describe(endpoint);
}

/* ---- Reopening -------------------------------------------------------------------------- */

struct reopen_job {
	struct job job;
	struct udg_endpoint *endpoint;
	struct domain_order order;
	struct domain *domain;
	int result;
	struct udg_error error;
};

void steps_drop_device(struct udg_endpoint *endpoint)
{
	if (!endpoint->context.domain)
		return;
	attach_release(endpoint);
	contact_drop_paths(&endpoint->peers);
	tx_ring_park(&endpoint->ring, NULL);
}

static int adopt_domain(struct udg_endpoint *endpoint, struct domain *domain,
			struct udg_error *error)
{
	struct tx_store *store;
	int result = attach_domain(endpoint, domain, error);

	if (result < 0)
		return result;
	if (domain->device->limits.tx_depth < endpoint->ring.depth)
		result = error_set(error, -ENOSPC, "the device now grants only %u sends",
				   domain->device->limits.tx_depth);
	else if (tx_store_create(domain, endpoint->ring.depth, &store) < 0)
		result = error_set(error, -ENOMEM, "out of memory");
	if (result < 0) {
		attach_release(endpoint);
		return result;
	}
	tx_ring_move(&endpoint->ring, store);
	reg_pool_set_domain(endpoint->registrations, domain);
	endpoint->context.stats.reopens++;
	return 0;
}

static void reopen_run(struct job *job)
{
	struct reopen_job *self = container_of(job, struct reopen_job, job);

	self->result = attach_open_domain(&self->order, &self->domain, &self->error);
}

static void reopen_done(struct job *job, bool abandoned)
{
	struct reopen_job *self = container_of(job, struct reopen_job, job);

	if (!abandoned) {
		if (self->result == 0)
			self->result = adopt_domain(self->endpoint, self->domain, &self->error);
		/* It is on its way to a helper thread, which frees it only from a later done(). */
		if (self->domain && self->result < 0) {
			self->domain->census = &self->endpoint->recovery.invalid_domains;
			++*self->domain->census;
		}
		recovery_reopened(self->endpoint, self->result, self->error.message);
	} else if (self->domain) {
		attach_discard_domain(self->domain);
	}
	if (self->order.faults)
		fault_plan_put(self->order.faults);
	free(self);
}

int steps_begin_reopen(struct udg_endpoint *endpoint, struct udg_error *error)
{
	struct reopen_job *self;

	steps_drop_device(endpoint);
	if (endpoint->context.stats.parked > MAX_PARKED ||
	    endpoint->recovery.invalid_domains >= MAX_PARKED)
		return error_set(error, -EBUSY, "earlier queue pairs are still being destroyed");
	self = calloc(1, sizeof(*self));
	if (!self)
		return error_set(error, -ENOMEM, "out of memory");
	self->job = (struct job){ .lane = JOB_LANE_DEVICE, .run = reopen_run, .done = reopen_done };
	self->endpoint = endpoint;
	self->order = attach_order(endpoint);
	if (self->order.faults)
		fault_plan_get(self->order.faults);
	worker_submit(endpoint->context.worker, &self->job);
	return 0;
}

/* Returns false if the send has to wait for its peer to be found. */
static bool rebind_send(struct udg_endpoint *endpoint, uint64_t send, bool give_up)
{
	struct tx_ring *ring = &endpoint->ring;
	const enum tx_kind kind = tx_note_at(ring, send)->kind;
	struct tx_desc *desc = tx_desc_at(ring, send);
	struct peer *peer;

	if (kind == TX_KIND_EMPTY)
		return true;
	peer = peer_table_get(&endpoint->peers.table, ah_of(desc)->peer);
	if (peer)
		contact_note_use(&endpoint->peers, peer); /* so that its search is not put off */
	if (peer && peer->path && desc->length <= peer->path->device.mtu)
		desc->path = &peer->path->device;
	else if (peer && !peer->path && kind != TX_KIND_CONTROL && !give_up)
		return false;
	else
		tx_ring_cancel(ring, send, peer ? -EHOSTUNREACH : -ECANCELED);
	return true;
}

bool steps_rebind(struct udg_endpoint *endpoint, bool give_up)
{
	bool done = true;

	for (uint64_t send = endpoint->ring.posted; send != endpoint->ring.head; send++)
		done &= rebind_send(endpoint, send, give_up);
	return done;
}
