#include "transport/peer/contact.h"

#include <errno.h>

#include "transport/context/event.h"

#define FIRST_INTERVAL_MS 5u
#define GREETINGS_PER_TIMEOUT 32u

/* librdmacm takes 65 s to give up on a silent peer. We start again sooner, less so each time. */
#define RESOLVE_PATIENCE_MS 1000u
#define MAX_PATIENCE_DOUBLINGS 4u

/* On InfiniBand each search asks the subnet administrator, so those for idle peers are spread. */
#define PROMPT_IDLE_SEARCHES 16u
#define IDLE_SEARCH_GAP_MS 4u

static uint32_t now_ms(const struct peers *peers)
{
	return (uint32_t)(context_now(peers->context) / NS_PER_MS);
}

/* How long a peer in use may go unheard before we ask, and how often we look for a lost one. */
static uint32_t quiet_ms(const struct peers *peers)
{
	return MAX(peers->config.peer_timeout_ms / 4, 1u);
}

static void wake_in(struct peers *peers, struct peer *peer, uint32_t delay_ms)
{
	timer_set(&peers->timers, &peer->timer, context_now(peers->context) + delay_ms * NS_PER_MS);
}

void contact_post_event(struct peers *peers, const struct peer *peer, enum udg_event_type type,
			int error, const char *what, const char *why)
{
	event_post(peers->context,
		   (struct udg_event){ .type = type, .peer = peer->id, .error = error }, LOG_PEER,
		   error && peer->named ? UDG_LOG_WARN : UDG_LOG_INFO, "%s %s%s%s",
		   peer_text(peer).text, what, why ? ": " : "", why ? why : "");
}

/* ---- Asking ----------------------------------------------------------------------------- */

static void search(struct peers *peers, struct peer *peer, enum search_start start)
{
	peer->asking.searched_at_ms = now_ms(peers);
	peer->asking.hindered = !rail_is_working(peers->rail);
	search_start(peers, peer, start);
}

static void send_greeting(struct peers *peers, struct peer *peer)
{
	if (!peer_is_mute(peers, peer))
		peer_owe(peers, peer, PEER_OWES_HELLO);
}

static void start_asking(struct peers *peers, struct peer *peer)
{
	struct peer_asking *asking = &peer->asking;

	if (!asking->nonce) {
		asking->nonce = (uint32_t)random_draw(&peers->context->random) | 1;
		asking->waited_ms = 0;
		asking->searched_at_ms = now_ms(peers);
		asking->hello_end = (uint32_t)peers->rail->ring.tail;
	}
	if (peer->state == UDG_PEER_HEARD || peer->state == UDG_PEER_UNREACHABLE)
		peer->state = UDG_PEER_RESOLVING;
	asking->interval_ms = FIRST_INTERVAL_MS;
	wake_in(peers, peer, asking->interval_ms);
}

static void stop_asking(struct peers *peers, struct peer *peer)
{
	peer->asking = (struct peer_asking){ 0 };
	peer->owed &= (uint8_t)~PEER_OWES_HELLO;
	peer->in_use = false;
	timer_stop(&peers->timers, &peer->timer);
}

void contact_seek(struct peers *peers, struct peer *peer, enum search_start start)
{
	if (peer->removed)
		return;
	start_asking(peers, peer);
	search(peers, peer, start);
}

void contact_greet(struct peers *peers, struct peer *peer)
{
	if (peer->asking.nonce || peer->removed)
		return;
	if (peer->path) {
		start_asking(peers, peer);
		send_greeting(peers, peer);
	} else {
		contact_seek(peers, peer, SEARCH_FROM_SOURCE);
	}
}

void contact_name(struct peers *peers, struct peer *peer)
{
	const bool is_news = !peer->named;
	/* A raw peer cannot say that it has moved, so naming it again is how the application does.
	 */
	const bool may_have_moved =
		peers->config.raw && !peer->is_group && peer->address.any.sa_family != AF_UNSPEC;

	peer->named = true;
	if (is_news && peers->config.raw)
		peer->state = UDG_PEER_HEARD; /* its path may have the wrong Q_Key */
	else if (is_news && peer->state == UDG_PEER_READY)
		contact_post_event(peers, peer, UDG_EVENT_PEER_READY, 0, "is ready", NULL);
	else if (is_news && peer->state == UDG_PEER_SILENT)
		contact_post_event(peers, peer, UDG_EVENT_PEER_SILENT, -ETIMEDOUT, "is silent",
				   NULL);
	if ((peer->state != UDG_PEER_READY || may_have_moved) && !peer->asking.nonce)
		contact_seek(peers, peer, SEARCH_FROM_HOST);
}

void contact_begin_use(struct peers *peers, struct peer *peer)
{
	peer->in_use = true;
	peer->age = 0;
	if (timer_is_running(&peer->timer) && (peer->path || peer->phase != SEARCH_IDLE))
		return;
	if (!peer->mtu || peer->state != UDG_PEER_READY)
		contact_seek(peers, peer, peer->named ? SEARCH_FROM_HOST : SEARCH_FROM_SOURCE);
	else if (!peer_is_mute(peers, peer))
		wake_in(peers, peer, quiet_ms(peers));
	peer->confirmed = false;
}

/* ---- Answers ---------------------------------------------------------------------------- */

void contact_greeted(struct peers *peers, struct peer *peer)
{
	peer_update_mtu(peers, peer);
	if (peer->state == UDG_PEER_READY || peer->state == UDG_PEER_SILENT || !peer->mtu)
		return;
	peer->state = UDG_PEER_READY;
	if (peer->named)
		contact_post_event(peers, peer, UDG_EVENT_PEER_READY, 0,
				   peer->is_group ? "is joined" : "is ready", NULL);
}

void contact_answered(struct peers *peers, struct peer *peer)
{
	contact_greeted(peers, peer);
	if (peer->state == UDG_PEER_SILENT) {
		peer->state = UDG_PEER_READY;
		contact_post_event(peers, peer, UDG_EVENT_PEER_RETURNED, 0, "has returned", NULL);
	}
	/* A search that is under way may be for a path that we know to be stale. Let it finish. */
	if (peer->phase == SEARCH_IDLE && peer->path)
		stop_asking(peers, peer);
	else
		peer->asking.waited_ms = 0;
}

void contact_acknowledged(struct peer *peer)
{
	peer->asking.waited_ms = 0;
	peer->confirmed = true;
}

void contact_merge(struct peers *peers, struct peer *from, struct peer *to)
{
	/* Whoever named `from` awaits an event with that id, and `to` is not going to give one. */
	if (from->named && from->state == UDG_PEER_RESOLVING &&
	    (to->named || to->state == UDG_PEER_READY || to->state == UDG_PEER_SILENT))
		contact_post_event(peers, from, UDG_EVENT_PEER_READY, 0, "is ready", NULL);
	peer_merge(peers, from, to);
}

/* A raw peer is known by where it is. Returns the record that is left. */
static struct peer *place_raw_peer(struct peers *peers, struct peer *peer,
				   const struct fabric_address *address)
{
	const uint64_t key = peers_raw_key(peers, address);
	struct peer *twin = peer_table_find(&peers->table, PEER_KEY_INCARNATION, key);

	if (twin && twin != peer) {
		contact_merge(peers, peer, twin);
		return twin;
	}
	peer_table_set_key(&peers->table, peer, PEER_KEY_INCARNATION, key);
	return peer;
}

void contact_path_found(struct peers *peers, struct peer *peer, struct ah *path,
			const struct fabric_address *address)
{
	log_debug(&peers->context->log, LOG_PEER, "%s is at QPN 0x%x", peer_text(peer).text,
		  address->qpn);
	if (peers->config.raw && !peer->is_group)
		peer = place_raw_peer(peers, peer, address);
	peer_set_path(peers, peer, path);
	if (peer_is_mute(peers, peer)) {
		contact_answered(peers, peer);
		return;
	}
	contact_greeted(peers, peer);
	if (!peer->asking.nonce)
		start_asking(peers, peer);
	/* A reply that went by the old path may have gone nowhere. */
	peer_introduce(peers, peer);
}

/* ---- No answer -------------------------------------------------------------------------- */

static void give_up(struct peers *peers, struct peer *peer, int error, const char *why)
{
	const bool is_news = peer->state != UDG_PEER_UNREACHABLE;

	peer->state = UDG_PEER_UNREACHABLE;
	peer_set_path(peers, peer, NULL);
	peers->listener->lost(peers->listener, peer, -EHOSTUNREACH);
	if (is_news)
		contact_post_event(peers, peer, UDG_EVENT_PEER_UNREACHABLE, error,
				   peer->is_group ? "cannot be joined" : "is unreachable", why);
	/* A member that only listens would never send to start the join again. */
	if (peer->is_group) {
		peer->asking.waited_ms = 0;
		return;
	}
	search_cancel(peers, peer);
	stop_asking(peers, peer);
}

void contact_search_failed(struct peers *peers, struct peer *peer, int error, const char *why)
{
	const bool is_final = error == -EPROTO || peer->address.any.sa_family == AF_UNSPEC;

	log_debug(&peers->context->log, LOG_PEER, "no path to %s: %s", peer_text(peer).text, why);
	/* Other errors pass: the peer may not be listening yet, or a neighbour entry is missing. */
	if (peer->state == UDG_PEER_RESOLVING && is_final && error != -EAGAIN && error != -ENOMEM &&
	    rail_is_working(peers->rail))
		give_up(peers, peer, error, why);
	else if (!peer->asking.nonce)
		start_asking(peers, peer);
}

static void fall_silent(struct peers *peers, struct peer *peer)
{
	peer->asking.waited_ms = 0;
	peers->listener->lost(peers->listener, peer, -ETIMEDOUT);
	if (peer->state != UDG_PEER_SILENT) {
		peer->state = UDG_PEER_SILENT;
		peers->context->stats.peer_silences++;
		contact_post_event(peers, peer, UDG_EVENT_PEER_SILENT, -ETIMEDOUT,
				   "has gone silent",
				   "our greetings leave, and it does not answer");
	}
	/* Nobody is waiting for a stranger that we no longer send to. */
	if (!peer->named && !peer->in_use) {
		search_cancel(peers, peer);
		stop_asking(peers, peer);
	}
	peer->in_use = false;
}

/* Whether the last interval was the peer's to answer in, and not lost in our own queue. */
static bool greeting_has_left(const struct peers *peers, const struct peer *peer)
{
	if (!rail_is_working(peers->rail))
		return false;
	return !peer->path ||
	       (!(peer->owed & PEER_OWES_HELLO) &&
		!wire_is_newer(peer->asking.hello_end, (uint32_t)peers->rail->ring.tail));
}

/* A request that met our own trouble may sit out the CM's long retries, so it is made again. */
static bool resolve_is_stuck(const struct peers *peers, const struct peer *peer, uint32_t since_ms)
{
	/* The nonce is the jitter, which keeps a cluster's endpoints from asking in step. */
	const uint32_t patience_ms =
		(RESOLVE_PATIENCE_MS + peer->asking.nonce % (RESOLVE_PATIENCE_MS / 4))
		<< peer->asking.restarts;

	return (peer->asking.hindered && rail_is_working(peers->rail)) ||
	       (!peer->is_group && since_ms >= patience_ms);
}

static void search_again_if_due(struct peers *peers, struct peer *peer)
{
	const uint32_t since_ms = now_ms(peers) - peer->asking.searched_at_ms;
	const uint32_t pause_ms = MIN(quiet_ms(peers), RESOLVE_PATIENCE_MS);
	/* With no path at all there is nothing else to try, so the first looks come sooner. */
	const bool is_urgent = !peer->path && since_ms >= peer->asking.waited_ms / 4;

	if (peer->phase == SEARCH_IDLE && (since_ms >= pause_ms || is_urgent)) {
		search(peers, peer, since_ms >= pause_ms ? SEARCH_FROM_HOST : SEARCH_FROM_ADDRESS);
	} else if (peer->phase == SEARCH_RESOLVE && resolve_is_stuck(peers, peer, since_ms)) {
		if (!peer->asking.hindered && peer->asking.restarts < MAX_PATIENCE_DOUBLINGS)
			peer->asking.restarts++;
		search(peers, peer, SEARCH_FROM_HOST);
	}
}

static void ask_again(struct peers *peers, struct peer *peer)
{
	const bool is_known = peer->greeted && peer->state != UDG_PEER_RESOLVING;
	const uint32_t limit_ms =
		is_known ? peers->config.peer_timeout_ms : peers->config.resolve_timeout_ms;
	const bool is_lost = peer->state == UDG_PEER_SILENT || peer->state == UDG_PEER_UNREACHABLE;
	const uint32_t longest_ms = is_lost ? quiet_ms(peers) : limit_ms / GREETINGS_PER_TIMEOUT;
	struct peer_asking *asking = &peer->asking;

	peer->asking.hindered |= !rail_is_working(peers->rail);
	if (greeting_has_left(peers, peer)) {
		asking->waited_ms += asking->interval_ms;
		if (peer->path)
			send_greeting(peers, peer);
	}
	asking->interval_ms = MAX(MIN(asking->interval_ms * 2, longest_ms), 1u);
	wake_in(peers, peer, asking->interval_ms);

	if (asking->waited_ms >= limit_ms && is_known)
		fall_silent(peers, peer);
	else if (asking->waited_ms >= limit_ms)
		give_up(peers, peer, -ETIMEDOUT,
			"nothing answered; check that it is running, on the same back end");
	if (asking->nonce)
		search_again_if_due(peers, peer);
}

/* We have been sending to it for a while. Unless it has acknowledged something, ask for an echo. */
static void check_quiet_peer(struct peers *peers, struct peer *peer)
{
	if (peer->confirmed) {
		peer->in_use = false;
		return;
	}
	contact_greet(peers, peer);
	peer->asking.waited_ms = quiet_ms(peers);
}

void contact_run_timers(struct peers *peers)
{
	for (struct timer *timer;
	     (timer = timers_take_due(&peers->timers, peers->context->now_ns));) {
		struct peer *peer = container_of(timer, struct peer, timer);

		if (peer->asking.nonce)
			ask_again(peers, peer);
		else
			check_quiet_peer(peers, peer);
	}
}

/* ---- Changes on our side ---------------------------------------------------------------- */

/* If the path that it has still gets an answer, there is no need to search at all. */
static void announce_gently(struct peers *peers, struct peer *peer, uint32_t delay_ms)
{
	start_asking(peers, peer);
	send_greeting(peers, peer);
	wake_in(peers, peer, delay_ms);
}

void contact_announce(struct peers *peers, bool paths_stale)
{
	uint32_t idle = 0;

	peers->epoch++;
	peers->address = rail_device(peers->rail)->identity.bound;
	peers->header =
		wire_header_make(netaddr_port(&peers->address), peers->epoch, peers->incarnation);
	peer_table_for_each(peer, &peers->table) {
		if (peer_is_mute(peers, peer) && peer->path && !paths_stale)
			continue;
		if (!peer->path && !peer->greeted && !peer->asking.nonce &&
		    peer->state != UDG_PEER_READY)
			continue;
		if (peer->in_use || peer->streams.out || peer_is_mute(peers, peer) ||
		    ++idle <= PROMPT_IDLE_SEARCHES)
			contact_seek(peers, peer, SEARCH_FROM_ADDRESS);
		else
			announce_gently(peers, peer, idle * IDLE_SEARCH_GAP_MS);
	}
}

void contact_drop_paths(struct peers *peers)
{
	peer_table_for_each(peer, &peers->table) {
		search_cancel(peers, peer);
		peer_set_path(peers, peer, NULL);
	}
}
