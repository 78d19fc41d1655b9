/* Each fault ends in the cheapest step that cures it, with the evidence and the accounts right. */
#include <errno.h>
#include <string.h>

#include "tests/support/node.h"

/* An emulated machine can really take a short timeout's length to complete a send. */
#define STALL_TIMEOUT_MS (test_on_verbs() ? 200u : 80u)

static struct node *a;
static struct node *b;
static udg_peer_id peer;

static void open_pair(uint32_t flags)
{
	a = node_open(&(struct udg_config){
		.fault = "", .flags = flags, .stall_timeout_ms = STALL_TIMEOUT_MS });
	b = node_open(NULL);
	peer = node_connect(a, b);
	node_send_until_heard(a, peer, b);
	node_settle(a);
}

static void inject(const char *spec)
{
	CHECK_EQ(udg_fault_inject(a->endpoint, spec), 0);
}

static void trickle_until(enum udg_event_type type, uint64_t count)
{
	REPEAT_UNTIL(a->event_counts[type] >= count,
		     ((void)node_try_send(a, peer, 64, 0), nodes_run_for(7)));
}

/* Returns the counters, once traffic has resumed. */
static struct udg_stats recover(const char *spec, enum udg_cause cause, enum udg_step step)
{
	inject(spec);
	trickle_until(UDG_EVENT_RECOVERED, 1);
	CHECK_EQ(node_event(a, UDG_EVENT_FAULT)->cause, cause);
	CHECK_EQ(node_event(a, UDG_EVENT_RECOVERED)->cause, cause);
	CHECK_EQ(node_event(a, UDG_EVENT_RECOVERED)->step, step);
	node_send_until_heard(a, peer, b);
	node_send_until_heard(b, b->last.peer, a);
	node_settle(a);
	CHECK_EQ(a->event_counts[UDG_EVENT_FAULT], 1);
	CHECK_EQ(a->event_counts[UDG_EVENT_PEER_SILENT] + b->event_counts[UDG_EVENT_FAULT], 0);
	CHECK_EQ(b->duplicates + b->corrupt, 0);
	CHECK_EQ(node_stats(a).recoveries, cause != UDG_CAUSE_LOST_WAKEUP);
	CHECK_EQ(node_stats(a).stalls > 0, cause == UDG_CAUSE_STALL);
	return node_stats(a);
}

static struct udg_stats survive(const char *spec, enum udg_cause cause, enum udg_step step)
{
	open_pair(0);
	return recover(spec, cause, step);
}

NODE_TEST(a_stall_ends_in_a_reset)
{
	const struct udg_stats stats = survive("stall@0", UDG_CAUSE_STALL, UDG_STEP_RESET);

	CHECK_EQ(stats.stalls, 1);
	CHECK_EQ(stats.resets, 1);
	CHECK_EQ(stats.rebuilds, 0);
	CHECK_GE(stats.tx_unknown, 1);
}

NODE_TEST(a_wedge_ends_in_a_rebuild)
{
	const struct udg_stats stats = survive("wedge@0", UDG_CAUSE_STALL, UDG_STEP_REBUILD);

	CHECK_EQ(stats.resets, 1);
	CHECK_EQ(stats.rebuilds, 1);
	CHECK_GE(a->event_counts[UDG_EVENT_STEP], 1);
	RUN_UNTIL(node_stats(a).parked == 0);
}

NODE_TEST(held_cqes_end_in_a_rebuild_and_nothing_is_sent_twice)
{
	const struct udg_stats stats = survive("cqe-hold@0", UDG_CAUSE_STALL, UDG_STEP_REBUILD);

	CHECK_EQ(stats.resets, 0);
	CHECK_GE(stats.tx_unknown, 1);
}

NODE_TEST(a_lost_event_ends_in_a_poll_and_is_no_stall)
{
	const struct udg_stats stats =
		survive("event-lost@0", UDG_CAUSE_LOST_WAKEUP, UDG_STEP_POLL);

	CHECK_EQ(stats.lost_wakeups, 1);
	CHECK_EQ(stats.tx_ok, stats.tx_messages);
}

NODE_TEST(a_send_error_fails_that_send_only)
{
	struct udg_stats stats;
	bool was_direct;

	open_pair(0);
	was_direct = a->info.direct; /* leaving the direct path takes a new QP */
	stats = recover("send-error@0", UDG_CAUSE_SEND_ERROR,
			was_direct ? UDG_STEP_REBUILD : UDG_STEP_RESUME);
	CHECK_EQ(stats.tx_failed, 1);
	CHECK_EQ(stats.resumes, !was_direct);
	CHECK_EQ(stats.rebuilds, was_direct);
	CHECK_EQ(stats.resets, 0);
}

NODE_TEST(a_qp_error_ends_in_a_reset)
{
	CHECK_EQ(survive("qp-error@0", UDG_CAUSE_QP_ERROR, UDG_STEP_RESET).resets, 1);
}

NODE_TEST(a_cq_overrun_ends_in_a_rebuild)
{
	CHECK_EQ(survive("cq-error@0", UDG_CAUSE_CQ_ERROR, UDG_STEP_REBUILD).rebuilds, 1);
}

NODE_TEST(a_port_that_is_down_is_waited_for)
{
	CHECK_EQ(survive("port-down@0+500ms", UDG_CAUSE_PORT_DOWN, UDG_STEP_WAIT).rebuilds, 0);
}

NODE_TEST(a_gid_change_is_followed_with_the_queue_untouched)
{
	CHECK_EQ(survive("gid-change@0", UDG_CAUSE_ADDRESS_CHANGE, UDG_STEP_RESUME).resets, 0);
}

NODE_TEST(a_dead_device_is_reopened_when_it_returns)
{
	CHECK_EQ(survive("device-fatal@0+200ms", UDG_CAUSE_DEVICE_FATAL, UDG_STEP_REOPEN).reopens,
		 1);
}

NODE_TEST(stopped_completions_are_caught_long_before_a_slow_sender_fills_the_queue)
{
	struct udg_report report = { .size = sizeof(report) };

	a = node_open(&(struct udg_config){ .fault = "stall@0", .tx_depth = 128 });
	b = node_open(NULL);
	peer = node_connect(a, b);
	REPEAT_UNTIL(b->received > 0, (node_send(a, peer, 1, 0, 0), nodes_run_for(500)));
	CHECK_EQ(udg_report_get(a->endpoint, &report), 0);
	CHECK_EQ(report.cause, UDG_CAUSE_STALL);
	CHECK_GE(report.detect_ns, 250 * 1000000);
	CHECK_LE(node_stats(a).max_tx_outstanding, 16);
}

NODE_TEST(a_stalled_queue_never_overfills_and_what_waited_is_sent_after)
{
	uint64_t unknown;

	open_pair(0);
	inject("stall@0");
	node_send(a, peer, 400, 64, 0);
	node_settle(a);
	unknown = node_stats(a).tx_unknown;
	CHECK_GE(unknown, 100);
	CHECK_LE(unknown, a->info.tx_depth);
	RUN_UNTIL(b->received == a->next_number - unknown);
	CHECK_EQ(b->duplicates + b->reordered, 0);
}

NODE_TEST(a_fault_during_a_recovery_is_survived)
{
	open_pair(0);
	inject("wedge@0");
	trickle_until(UDG_EVENT_FAULT, 1);
	inject("port-down@0+30ms,device-fatal@10ms+50ms,gid-change@100ms,qp-error@120ms");
	nodes_run_for(130);
	node_send_until_heard(a, peer, b);
	RUN_UNTIL(a->event_counts[UDG_EVENT_RECOVERED] == a->event_counts[UDG_EVENT_FAULT]);
	node_settle(a);
	CHECK_EQ(node_stats(a).reopens, 1);
}

NODE_TEST(a_stall_that_outlasts_every_step_is_one_fault_and_ends_by_itself)
{
	open_pair(0);
	inject(test_on_verbs() ? "stall@0+1500ms" : "stall@0+700ms");
	trickle_until(UDG_EVENT_RECOVERED, 1);
	node_send_until_heard(a, peer, b);
	node_settle(a);
	CHECK_EQ(a->event_counts[UDG_EVENT_FAULT], 1);
	CHECK_LE(node_stats(a).parked, 2);
}

NODE_TEST(with_recovery_off_a_stall_is_reported_and_stays)
{
	open_pair(UDG_NO_RECOVERY);
	inject("stall@0");
	trickle_until(UDG_EVENT_FAULT, 1);
	CHECK_EQ(udg_flush(a->endpoint, (int)(3 * STALL_TIMEOUT_MS)), -ETIMEDOUT);
	CHECK_EQ(node_event(a, UDG_EVENT_FAULT)->step, UDG_STEP_NONE);
	CHECK_EQ(node_stats(a).stalls, 1);
	CHECK_EQ(node_stats(a).resets + node_stats(a).rebuilds, 0);
}

NODE_TEST(the_report_shows_the_oldest_send_the_states_and_the_history)
{
	struct udg_report report = { .size = sizeof(report) };
	static char text[65536];
	uint32_t posted = 0;

	open_pair(0);
	CHECK_EQ(udg_report_get(a->endpoint, &report), -ENODATA);
	for (uint32_t i = 0; i < 150; i++) {
		node_send(a, peer, 1, 64, 0);
		nodes_turn(0);
	}
	node_settle(a);
	RUN_UNTIL(node_stats(a).tx_outstanding == 0);
	inject("stall@0");
	node_send(a, peer, 5, 333, 0);
	RUN_UNTIL(a->event_counts[UDG_EVENT_RECOVERED] == 1);
	CHECK_EQ(udg_report_get(a->endpoint, &report), 0);
	CHECK_EQ(report.step, UDG_STEP_RESET);
	CHECK_GE(report.head - report.tail, 5);
	CHECK_GE(report.oldest_length, 333);
	CHECK_EQ(strcmp(report.oldest_peer, b->info.address), 0);
	CHECK_EQ(strcmp(report.qp_state, "RTS"), 0);
	CHECK_EQ(strcmp(report.port_state, "up"), 0);
	CHECK_EQ(report.polled, 0);
	CHECK(report.recover_ns > 0);
	CHECK_GE(report.history_count, 128);
	for (uint32_t i = 1; i < report.history_count; i++) {
		CHECK_GE(report.history[i].time_ns, report.history[i - 1].time_ns);
		CHECK_GE(report.history[i].head, report.history[i].tail);
		if (report.history[i].kind == UDG_FLIGHT_POST &&
		    report.history[i].head > report.tail)
			posted += report.history[i].count;
	}
	CHECK_GE(posted, 5);
	CHECK(udg_report_format(&report, UDG_FORMAT_TEXT, text, sizeof(text)) > 0);
	CHECK_CONTAINS(text, b->info.address);
	CHECK(udg_report_format(&report, UDG_FORMAT_JSON, text, sizeof(text)) > 0);
	CHECK_CONTAINS(text, "\"version\"");
	CHECK_CONTAINS(a->log, "stall");
}

NODE_TEST(a_busy_poller_recovers_too)
{
	open_pair(0);
	inject("event-lost@0,wedge@0");
	node_send(a, peer, 1, 64, 0);
	REPEAT_UNTIL(a->event_counts[UDG_EVENT_RECOVERED] == 1, udg_poll(a->endpoint));
	CHECK_EQ(node_event(a, UDG_EVENT_RECOVERED)->step, UDG_STEP_REBUILD);
	CHECK_GE(udg_process(a->endpoint, 0), 0);
	node_send_until_heard(a, peer, b);
}
