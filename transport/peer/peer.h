/* Another endpoint, or a multicast group: all that is kept about it while it is idle. */
#ifndef UDGRAM_PEER_PEER_H
#define UDGRAM_PEER_PEER_H

#include "transport/context/timer.h"
#include "transport/rail/ah.h"

#define PEER_AGE_MAX 3u

struct tx_channel;
struct rx_channel;

/* The ways to find a peer. Each key is 64 bits, and zero while it is unknown. */
enum peer_key {
	PEER_KEY_INCARNATION, /* on a raw endpoint, a hash of its place on the fabric */
	PEER_KEY_ADDRESS,     /* a hash of its IP address and port */
	PEER_KEY_NAME,	      /* a hash of the text that named it */
	PEER_KEY_COUNT
};

/* How far the search for a path has come. */
enum search_phase {
	SEARCH_IDLE,
	SEARCH_LOOKUP,
	SEARCH_RESOLVE,
	SEARCH_PATH
};

/* Control packets that wait for room in the send queue. */
enum peer_owed {
	PEER_OWES_HELLO = 1 << 0,
	PEER_OWES_REPLY = 1 << 1,
	PEER_OWES_ACK = 1 << 2
};

/* The message layer's. It outlives the flows, which exist only while messages are under way. */
struct peer_streams {
	struct tx_channel *out;
	struct rx_channel *in;
	uint32_t tx_stream; /* zero until there is one */
	uint32_t tx_next;
	uint32_t tx_serial;
	uint32_t rx_stream; /* likewise */
	uint32_t rx_next;
	uint32_t rx_serial;
	uint32_t rx_message; /* the last unreliable one to be reassembled */
	uint32_t rtt_ns;
	uint32_t rtt_spread_ns;
	uint16_t congestion_window;
	uint16_t slow_start_limit;
	uint16_t granted_window;
	uint16_t rx_period; /* the last in which it was counted as a sender */
};

/* Times in milliseconds, from the low bits of the clock. */
struct peer_asking {
	uint32_t nonce; /* zero unless a greeting awaits its reply */
	uint32_t waited_ms;
	uint32_t interval_ms;
	uint32_t searched_at_ms;
	uint32_t hello_end; /* the low bits of the tail that shows our last greeting has left */
	uint16_t suspect;   /* a digest of the packet that last made us look again */
	uint8_t restarts;   /* of a resolution that took too long */
	bool hindered;	    /* the search has run during a recovery of our own */
};

struct peer {
	/* What a send touches comes first, in one cache line. */
	udg_peer_id id;
	struct ah *path;
	uint64_t tx_messages;
	uint64_t tx_bytes;
	uint16_t mtu; /* of a packet to it; zero while nothing can be sent */
	uint16_t port;
	bool in_use : 1;    /* sent to since its timer last ran */
	bool confirmed : 1; /* it has acknowledged something since then */
	bool named : 1;	    /* by the application, so never evicted */
	bool greeted : 1;
	bool is_group : 1;
	bool hears_self : 1;
	bool starved : 1; /* its next reliable packet found no room */
	bool removed : 1;
	uint8_t state; /* enum udg_peer_state */
	uint8_t phase; /* enum search_phase */
	uint8_t owed;  /* enum peer_owed */
	uint64_t keys[PEER_KEY_COUNT];

	uint64_t rx_messages;
	uint64_t rx_bytes;
	uint64_t tx_retransmits;
	uint16_t epoch;
	uint16_t remote_mtu;
	uint16_t search; /* counts searches, so that an old one's jobs are ignored */
	uint8_t repeats; /* of the greeting that `reply_token` came in */
	uint8_t age;	 /* the times that eviction has passed it since it was last heard or used */
	uint32_t max_message_size;
	uint32_t session;	 /* of our record of it */
	uint32_t remote_session; /* of its record of us */
	uint32_t next_with_key[PEER_KEY_COUNT];
	union netaddr address;
	struct fabric_address source; /* where it was first heard or said to be; QPN zero if not */
	char *host;		      /* NULL if it was named by number, or not at all */
	void *user;
	union {
		uint64_t reply_token; /* from its latest greeting */
		uint32_t qkey;	      /* of a raw peer, which sends none */
	};
	struct peer_asking asking;
	struct timer timer;
	struct list node; /* among the owed_control; once removed, among those to free */
	struct peer_streams streams;
};

static inline uint64_t peer_incarnation(const struct peer *peer)
{
	return peer->keys[PEER_KEY_INCARNATION];
}

/* For the header of a packet to it. */
static inline uint64_t peer_destination(const struct peer *peer)
{
	return peer->is_group ? peer->port : peer_incarnation(peer);
}

#endif
