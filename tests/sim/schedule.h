/* One random run: a cluster, its traffic and its faults, all drawn from a seed. */
#ifndef UDGRAM_TESTS_SIM_SCHEDULE_H
#define UDGRAM_TESTS_SIM_SCHEDULE_H

#include <stdint.h>

/* What runs have been through, which shows that they reach what they are meant to. */
struct tally {
	uint64_t messages;
	uint64_t deliveries;
	uint64_t retransmits;
	uint64_t zero_copy_packets;
	uint64_t lost_wakeups;
	uint64_t stalls;
	uint64_t resumes;
	uint64_t resets;
	uint64_t rebuilds;
	uint64_t reopens;
	uint64_t peer_silences;
	uint64_t path_moves;
	uint64_t mtu_changes;
};

/* Returns only if every promise was kept. */
void schedule_run(uint64_t seed, struct tally *tally);

#endif
