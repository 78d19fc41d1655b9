/* Packets that no endpoint sent. The wire is watched, so that they can be made from real ones. */
#ifndef UDGRAM_TESTS_SIM_SOFTWARE_FORGER_H
#define UDGRAM_TESTS_SIM_SOFTWARE_FORGER_H

#include "tests/sim/software/process.h"
#include "transport/wire/wire.h"

/* Each type, then each of those that carry messages again as reliable, then multicast. */
#define SAMPLE_RELIABLE (WIRE_HELLO_REPLY + 1)
#define SAMPLE_MULTICAST (SAMPLE_RELIABLE + WIRE_FRAGMENT + 1)
#define SAMPLE_KINDS (SAMPLE_MULTICAST + 1)

struct sample {
	struct fabric_address source;
	struct fabric_address destination;
	uint32_t length; /* zero if none has been seen */
	uint8_t bytes[DEVICE_MTU_MAX];
};

/* From now on, keeps the latest packet of each kind that `from` sends. */
void forger_watch(const struct node *from);

/* `kind` is an enum wire_type, plus SAMPLE_RELIABLE if need be, or SAMPLE_MULTICAST. */
const struct sample *forger_sample(uint32_t kind);

/* Puts the packet straight into the node's adapter. A unicast one goes to its current QP. */
void forger_send(struct node *to, const struct sample *sample);

#endif
