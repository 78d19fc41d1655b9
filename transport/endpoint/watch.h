/* Polls the send CQ, and shows the watchdog what it finds. */
#ifndef UDGRAM_ENDPOINT_WATCH_H
#define UDGRAM_ENDPOINT_WATCH_H

#include "poller/poller.h"
#include "transport/queue/tx_ring.h"
#include "watchdog/watchdog.h"

struct watch {
	struct watchdog dog;
	uint32_t armed;	   /* enum wake_flags that are asked for and have not fired */
	uint64_t armed_at; /* ring.posted when WAKE_SEND was, since it covers no later send */
	bool just_armed;   /* no poll has yet shown the CQ empty since */
};

void watch_init(struct watch *watch, uint64_t stall_timeout_ns);

/* Its part of a turn. Returns the number of completions. */
uint32_t watch_poll(struct udg_endpoint *endpoint, const struct poller_turn *turn);

/* At the end of a turn: starts timing a queue that has just become busy. */
void watch_start(struct udg_endpoint *endpoint);

void watch_arm(struct udg_endpoint *endpoint);

/* The queue has been stopped, or is not the one that was being watched. */
void watch_forget(struct watch *watch);

#endif
