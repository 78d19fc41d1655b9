/* Received buffers that the application keeps past their callback. */
#ifndef UDGRAM_ENDPOINT_HOLDS_H
#define UDGRAM_ENDPOINT_HOLDS_H

#include "transport/memory/domain.h"

struct holds {
	struct list buffers;
	uint32_t count; /* of buffers, however often each is held */
	uint32_t limit;
};

void holds_init(struct holds *holds);

void holds_add(struct holds *holds, struct udg_buffer *buffer);

/* Returns false if the buffer is not held. */
bool holds_release(struct holds *holds, struct udg_buffer *buffer);

/* Takes every buffer back. */
void holds_fini(struct holds *holds);

#endif
