/* Two endpoints that bear with any refusal, driven by code that allocates nothing itself. */
#ifndef UDGRAM_TESTS_MEMORY_PAIR_H
#define UDGRAM_TESTS_MEMORY_PAIR_H

#include "tests/memory/scarcity.h"
#include "tests/support/fabric.h"
#include "transport/support/util.h"

extern struct pair {
	struct udg_endpoint *sender; /* either is NULL if it is not open */
	struct udg_endpoint *receiver;
	udg_peer_id peer;
	uint64_t received;
	uint8_t payload[2 * MIB];
} pair;

void pair_open_sender(void);
void pair_open(void);
void pair_open_and_connect(void);
void pair_close(void);

int pair_name_receiver(void);
struct udg_stats pair_sender_stats(void);
void pair_turn(void);
void pair_send_and_turn(size_t length, uint32_t flags);
void pair_check_traffic_flows(void);

/* Sends until counter() reaches `goal`, or for a little while after the first refusal. */
void pair_struggle(uint64_t (*counter)(void), uint64_t goal, size_t length, uint32_t flags);

/* Injects a fault in the sender, and struggles until it has recovered. */
void pair_suffer(const char *fault);

#endif
