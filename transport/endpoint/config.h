/* A struct udg_config, checked, with every default filled in. */
#ifndef UDGRAM_ENDPOINT_CONFIG_H
#define UDGRAM_ENDPOINT_CONFIG_H

#include "transport/device/device.h"
#include "transport/memory/arena.h"

struct settings {
	struct udg_config config; /* its strings are the caller's: valid only while opening */
	struct device_config device;
	struct arena_request arena;
};

/* BLOCKING, if `bind` has a host name. `given` may be NULL. */
int settings_load(struct settings *settings, const struct udg_config *given, struct clock clock,
		  struct udg_error *error);

#endif
