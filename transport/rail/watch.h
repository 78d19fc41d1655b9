/* Polls the send CQ, asks for wake-ups, and shows the watchdog what it finds. */
#ifndef UDGRAM_RAIL_WATCH_H
#define UDGRAM_RAIL_WATCH_H

#include "transport/rail/tx_ring.h"
#include "watchdog/watchdog.h"

/* Completions that a poll found before their wake-up came. */
struct unannounced {
	uint32_t count; /* zero if no wake-up is awaited */
	uint64_t alive_at_ns;
	uint64_t lost_at_ns;
};

struct watch {
	struct watchdog dog;
	struct tx_ring *ring;
	uint32_t armed;	   /* enum wake_flags that are asked for and have not fired */
	uint64_t armed_at; /* ring->posted when WAKE_SEND was armed; it covers no later send */
	bool just_armed;   /* no poll has shown the CQ to be empty since then */
	struct unannounced unannounced;
};

/* What one poll showed. */
struct sighting {
	uint32_t completions;
	enum watchdog_verdict verdict;
	struct unannounced lost; /* with WATCHDOG_LOST_WAKEUP */
};

void watch_init(struct watch *watch, struct tx_ring *ring, uint64_t stall_timeout_ns);

/* Its part of a turn. `woken` says that the device's wake_fd is readable. */
struct sighting watch_poll(struct watch *watch, struct device *device, bool woken);

/* Starts timing a queue that has just become busy. */
void watch_start(struct watch *watch);

/* Returns the device's error if it cannot be armed. */
int watch_arm(struct watch *watch, struct device *device);

/* Nobody is listening for a wake-up any more. */
static inline void watch_disarm(struct watch *watch)
{
	watch->armed = 0;
	watch->unannounced.count = 0;
}

/* The queue has been stopped, or is not the one that was being watched. */
void watch_forget(struct watch *watch);

uint64_t watch_deadline_ns(const struct watch *watch);

#endif
