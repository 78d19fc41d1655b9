/* Why a registration was refused. The kernel answers ENOMEM for three quite different things. */
#ifndef UDGRAM_MEMORY_LIMITS_H
#define UDGRAM_MEMORY_LIMITS_H

#include "transport/device/device.h"
#include "transport/memory/machine.h"

/* What the process may still lock through `device`, or MEMORY_UNLIMITED. */
uint64_t limit_lockable_bytes(const struct device *device);

/* Whether register_memory()'s error means that less might succeed. */
bool limit_is_shortage(int code);

/* Which limit a shortage on registering `bytes` points to. Ask before releasing anything. */
enum udg_limit limit_diagnose(const struct device *device, uint64_t bytes);

struct limit_text {
	char text[256];
};

/* The cause and the remedy, to follow a colon. */
struct limit_text limit_text(enum udg_limit limit);

#endif
