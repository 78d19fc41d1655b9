#include "tests/support/test.h"
#include "transport/support/clock.h"
#include "transport/support/util.h"
#include "watchdog/ladder.h"

#define TIMEOUT_NS (200 * NS_PER_MS)
#define CAP_NS NS_PER_S

static const struct evidence stall = { .stalled = true };

static struct ladder fresh(void)
{
	struct ladder ladder;

	ladder_init(&ladder, TIMEOUT_NS, CAP_NS);
	return ladder;
}

TEST(evidence_gets_the_cheapest_step_that_it_supports)
{
	static const struct {
		struct evidence evidence;
		enum remedy remedy;
	} rows[] = {
		{ { .stalled = false }, REMEDY_NONE },
		{ { .send_error = true }, REMEDY_RESUME },
		{ { .paths_stale = true }, REMEDY_RESUME },
		{ { .stalled = true, .send_error = true }, REMEDY_RESET },
		{ { .qp_broken = true }, REMEDY_RESET },
		{ { .cq_broken = true, .qp_broken = true }, REMEDY_REBUILD },
		{ { .port_down = true, .qp_broken = true }, REMEDY_WAIT },
		{ { .address_missing = true, .stalled = true }, REMEDY_WAIT },
		{ { .device_lost = true, .port_down = true }, REMEDY_REOPEN },
	};
	const struct ladder ladder = fresh();

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		CHECK_EQ(ladder_choose(&ladder, &rows[i].evidence), rows[i].remedy);
}

TEST(reset_that_does_not_cure_leads_to_a_rebuild_at_once)
{
	struct ladder ladder = fresh();

	ladder_step_taken(&ladder, REMEDY_RESET);
	CHECK_EQ(ladder_choose(&ladder, &stall), REMEDY_REBUILD);
	CHECK_EQ(ladder_backoff_ns(&ladder), 0);
	ladder_cured(&ladder, NS_PER_S);
	CHECK_EQ(ladder_choose(&ladder, &stall), REMEDY_RESET);
}

TEST(backoff_doubles_up_to_its_cap_and_never_gives_up)
{
	static const uint64_t expected_ms[] = { 0, 0, 50, 100, 200, 400, 800, 1000 };
	struct ladder ladder = fresh();

	for (size_t step = 0; step < 1000; step++) {
		CHECK_EQ(ladder_backoff_ns(&ladder),
			 expected_ms[MIN(step, ARRAY_SIZE(expected_ms) - 1)] * NS_PER_MS);
		CHECK_GE(ladder_choose(&ladder, &stall), REMEDY_RESET);
		ladder_step_taken(&ladder, ladder_choose(&ladder, &stall));
	}
}

TEST(early_progress_does_not_end_a_run_of_faults)
{
	struct ladder ladder = fresh();

	ladder_step_taken(&ladder, REMEDY_RESET);
	ladder_step_taken(&ladder, REMEDY_REBUILD);
	ladder_cured(&ladder, NS_PER_S);
	ladder_fault(&ladder, NS_PER_S + NS_PER_MS);
	CHECK_EQ(ladder_backoff_ns(&ladder), TIMEOUT_NS / 4);
	ladder_fault(&ladder, NS_PER_S + TIMEOUT_NS);
	CHECK_EQ(ladder_backoff_ns(&ladder), 0);
}

TEST(step_that_fails_is_not_tried_again_at_once)
{
	struct ladder ladder = fresh();

	ladder_step_failed(&ladder);
	CHECK_EQ(ladder_backoff_ns(&ladder), TIMEOUT_NS / 4);
}

TEST(device_that_keeps_refusing_a_queue_pair_is_reopened)
{
	struct ladder ladder = fresh();

	ladder_rebuild_refused(&ladder);
	ladder_rebuild_refused(&ladder);
	CHECK_EQ(ladder_choose(&ladder, &stall), REMEDY_RESET);
	ladder_rebuild_refused(&ladder);
	CHECK_EQ(ladder_choose(&ladder, &stall), REMEDY_REOPEN);
	ladder_step_taken(&ladder, REMEDY_REOPEN);
	CHECK_EQ(ladder_choose(&ladder, &stall), REMEDY_RESET);
}
