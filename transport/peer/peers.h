/*
 * An endpoint's peers: adding, removing and evicting them, and the control packets they are owed.
 *
 * search.c finds a path to a peer, contact.c decides when to look and to ask, and greeting.c
 * handles what arrives. One rule runs through them: a packet can make us look for a peer again,
 * but only the answer to our own search and greeting changes where its traffic goes.
 */
#ifndef UDGRAM_PEER_PEERS_H
#define UDGRAM_PEER_PEERS_H

#include "transport/peer/table.h"
#include "transport/rail/rails.h"
#include "transport/wire/wire.h"

/* How the message layer hears of what happens to a peer. None of them calls the application. */
struct peer_listener {
	void (*reachable)(struct peer_listener *listener, struct peer *peer);
	/* Reliable messages to it must fail. So must others, if it is out of reach and not just
	 * new. */
	void (*lost)(struct peer_listener *listener, struct peer *peer, int error);
	/* What was received of its unfinished messages is of no more use. */
	void (*forgotten)(struct peer_listener *listener, struct peer *peer);
	void (*merged)(struct peer_listener *listener, struct peer *from, struct peer *to);
	void (*describe_ack)(struct peer_listener *listener, struct peer *peer,
			     struct wire_ack *ack);
};

struct peers_config {
	bool raw;
	uint32_t max_peers;
	uint32_t max_message_size;
	uint32_t peer_timeout_ms;
	uint32_t resolve_timeout_ms;
	int family; /* of the addresses that host names should give, or AF_UNSPEC */
	uint32_t first_count;
};

struct peers {
	struct peer_table table;
	struct wire_header header; /* of a plain datagram from us, less its destination */
	uint32_t header_size;	   /* zero on a raw endpoint */
	uint16_t epoch;
	uint64_t incarnation;
	union netaddr address; /* our own */
	struct peers_config config;
	struct context *context;
	struct rail *rail;
	struct rails *rails;
	uint32_t acks_owed, control_losses;
	struct peer_listener *listener;
	struct timers timers;
	struct list owed_control;
	struct list removed;
	struct list other_names;
	uint32_t last_number; /* of a session or a stream */
	uint32_t jobs;	      /* lookups and paths under way */
};

void peers_init(struct peers *peers, const struct peers_config *config, struct rail *rail,
		struct peer_listener *listener);
void peers_fini(struct peers *peers);

int peers_add_named(struct peers *peers, const char *text, udg_peer_id *id,
		    struct udg_error *error);
int peers_add_group(struct peers *peers, const char *text, bool hears_self, struct peer **peer,
		    struct udg_error *error);
int peers_add_raw(struct peers *peers, const struct fabric_address *address, uint32_t qkey,
		  struct peer **peer, struct udg_error *error);

/* A record for a sender that nobody named, or NULL if there is no room. */
struct peer *peers_add_heard(struct peers *peers, const struct fabric_address *source);

/* Its id goes stale at once. The struct lasts until peers_free_removed(), for callers up the stack.
 */
void peer_remove(struct peers *peers, struct peer *peer);
void peers_free_removed(struct peers *peers);

/* Two records have turned out to be one endpoint. `from` is removed, and its ids name `to`. */
void peer_merge(struct peers *peers, struct peer *from, struct peer *to);

void peer_set_address(struct peers *peers, struct peer *peer, const union netaddr *address);
struct peer *peers_find_address(const struct peers *peers, const union netaddr *address);
uint64_t peers_raw_key(const struct peers *peers, const struct fabric_address *address);

/* Replaces its path, with none if `path` is NULL, and works out its mtu again. */
void peer_set_path(struct peers *peers, struct peer *peer, struct ah *path);
void peer_update_mtu(struct peers *peers, struct peer *peer);

/* Disowns the reliable stream that it is sending us. It finds out from our next greeting. */
void peer_renew_session(struct peers *peers, struct peer *peer);

/* Debts are paid by peers_send_owed(), once the peer has a path and the ring has room. */
void peer_owe(struct peers *peers, struct peer *peer, uint32_t owed);
void peers_send_owed(struct peers *peers);

/* Greets it, and answers its latest greeting again: what it has had from us may be of no use. */
void peer_introduce(struct peers *peers, struct peer *peer);

/* Newer than any session or stream that this endpoint has had, and never zero. */
static inline uint32_t peers_next_number(struct peers *peers)
{
	peers->last_number += peers->last_number == UINT32_MAX ? 2 : 1;
	return peers->last_number;
}

/* Raw peers and groups exchange no greetings. */
static inline bool peer_is_mute(const struct peers *peers, const struct peer *peer)
{
	return peers->config.raw || peer->is_group;
}

struct peer_text {
	char text[HOST_NAME_LIMIT + 8];
};

/* Its name, for a message. */
struct peer_text peer_text(const struct peer *peer);

#endif
