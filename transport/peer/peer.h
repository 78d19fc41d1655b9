/* Another endpoint, or a multicast group: all that is kept about it while it is idle. */
#ifndef UDGRAM_PEER_PEER_H
#define UDGRAM_PEER_PEER_H

#include "transport/context/timer.h"
#include "transport/peer/path.h"

#define PEER_AGE_MAX 3u

struct search;
struct tx_channel;
struct rx_channel;

/* The ways to find a peer. Each key is 64 bits, and zero while it is unknown. */
enum peer_key {
	PEER_KEY_INCARNATION, /* on a raw endpoint, a hash of its place on the fabric */
	PEER_KEY_ADDRESS,     /* a hash of its IP address and port */
	PEER_KEY_NAME,	      /* a hash of the text that named it */
	PEER_KEY_COUNT
};

/* The message layer's. It outlives the channels, which exist only while messages are under way. */
struct peer_streams {
	struct tx_channel *out;
	struct rx_channel *in;
	uint32_t tx_stream; /* zero until there is one */
	uint32_t tx_next;
	uint32_t tx_serial;
	uint32_t rx_stream; /* zero until there is one */
	uint32_t rx_next;
	uint32_t rx_serial;
	uint32_t rx_message; /* the last unreliable message to be reassembled */
	uint16_t rx_period;  /* the last period in which it was counted as a sender */
};

/* contact.c's clocks for a peer. Times are the low bits of the clock, in milliseconds. */
struct peer_clocks {
	uint32_t waited_ms;  /* for an answer, counting only while our question was out */
	uint32_t blocked_ms; /* for the means to ask at all */
	uint32_t round_at_ms;
	uint32_t interval_ms; /* between rounds of greetings; zero while no path awaits a reply */
	uint32_t checked_at_ms;
	uint32_t surveyed_at_ms; /* when its standby paths and its MTU were last checked */
};

struct peer {
	/* What a send touches comes first, in one cache line. */
	udg_peer_id id;
	struct path *path; /* the one in use; NULL until one has been proven */
	uint64_t tx_messages;
	uint64_t tx_bytes;
	uint16_t mtu;	    /* of a packet to it; zero while nothing can be sent */
	uint16_t port;	    /* in its name */
	bool in_use : 1;    /* it has been sent to since it was last checked */
	bool confirmed : 1; /* it has acknowledged something since then */
	bool is_sought : 1; /* we are waiting for it to answer, by any path */
	bool named : 1;	    /* by the application, so it is never evicted */
	bool greeted : 1;   /* its session and limits are known */
	bool is_group : 1;
	bool hears_self : 1;
	bool starved : 1; /* its next reliable packet found no room */
	bool removed : 1;
	bool is_first_release : 1; /* its greetings have no options */
	bool takes_pieces : 1;
	bool has_rdma : 1;
	bool was_refused : 1;
	uint16_t largest_sent; /* of our packets to it, since its MTU was last checked */
	uint8_t state;	       /* enum udg_peer_state */
	uint8_t age; /* how often eviction has passed it since it was last heard or used */
	uint64_t keys[PEER_KEY_COUNT];

	struct path *paths;
	struct search *search; /* NULL unless its name is being looked up or resolved */
	uint64_t rx_messages;
	uint64_t rx_bytes;
	uint64_t tx_retransmits;
	uint16_t epoch;
	uint16_t largest_received; /* of its data packets, since we last replied to it */
	uint16_t remote_port; /* as it gives it, which port mapping can make differ from `port` */
	uint16_t claim;	      /* a digest of the last packet that claimed it had restarted */
	uint32_t max_message_size;
	uint32_t session;	 /* of our record of it */
	uint32_t remote_session; /* of its record of us */
	uint32_t pass; /* the one that we give it, and the one that it gave us: see admission.h */
	uint32_t remote_pass;
	uint32_t list_digest; /* of the list of rails that its paths were made from */
	uint32_t path_moves;
	uint32_t next_with_key[PEER_KEY_COUNT];
	union netaddr address;
	struct peer_clocks clocks;
	char *host; /* NULL if it was named by number, or not at all */
	void *user;
	union {
		struct timer timer;
		struct peer *next_removed;
	};
	struct peer_streams streams;
	struct list stranger; /* among the endpoint's strangers */
};

/* The body may remove `each`, and no other. */
#define peer_for_each_path(each, peer)                                                             \
	for (struct path *each = (peer)->paths, *each##_next;                                      \
	     each && (each##_next = each->next, true); each = each##_next)

/* The send queue of the path in use. */
static inline struct tx_ring *peer_ring(const struct peer *peer)
{
	return &peer->path->rail->ring;
}

static inline void peer_note_packet_size(struct peer *peer, uint32_t size)
{
	if (unlikely(size > peer->largest_sent))
		peer->largest_sent = (uint16_t)size;
}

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
