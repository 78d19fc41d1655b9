/* Waiting, with a deadline, for everything that was accepted to have its outcome. */
#ifndef UDGRAM_ENDPOINT_FLUSH_H
#define UDGRAM_ENDPOINT_FLUSH_H

#include <stdbool.h>
#include <udgram.h>

struct flush {
	bool blocking;	    /* udg_flush() is waiting */
	bool wants_event;   /* udg_flush_start() is */
	bool messages_done; /* and `last_send` is set */
	bool done;
	uint64_t last_send; /* the head when only control packets were left */
	uint64_t deadline_ns;
};

static inline bool flush_is_active(const struct flush *flush)
{
	return flush->blocking || flush->wants_event;
}

/* Its part of a turn. Returns whether a flush has ended. */
bool flush_run(struct udg_endpoint *endpoint);

#endif
