#include "watchdog/ladder.h"

#include <sys/param.h>

#define NS_PER_MS UINT64_C(1000000)
#define MIN_BACKOFF_NS (5 * NS_PER_MS)

/* A new QP behind a blocked link completes a few dozen sends first. That is not yet a cure. */
#define MAX_CALM_NS (50 * NS_PER_MS)

/* A reset and then a rebuild are tried at once; only what follows them waits. */
#define PROMPT_STEPS 2u

/* Steps are counted no further than this, which doubles the back-off past any cap. */
#define MAX_STEPS 32u

/* A device that cannot make a QP this many times running is itself the trouble. */
#define MAX_FAILED_REBUILDS 3u

void ladder_init(struct ladder *ladder, uint64_t stall_timeout_ns, uint64_t max_backoff_ns)
{
	*ladder = (struct ladder){
		.first_backoff_ns = MAX(stall_timeout_ns / 4, MIN_BACKOFF_NS),
		.max_backoff_ns = max_backoff_ns,
		.calm_ns = MIN(stall_timeout_ns, MAX_CALM_NS),
	};
}

void ladder_fault(struct ladder *ladder, uint64_t alive_at_ns)
{
	if (alive_at_ns >= ladder->cured_at_ns + ladder->calm_ns)
		ladder->steps = 0;
}

enum remedy ladder_choose(const struct ladder *ladder, const struct evidence *evidence)
{
	if (evidence->device_lost || ladder->failed_rebuilds >= MAX_FAILED_REBUILDS)
		return REMEDY_REOPEN;
	if (evidence->port_down || evidence->address_missing)
		return REMEDY_WAIT;
	if (evidence->cq_broken)
		return REMEDY_REBUILD;
	if (evidence->qp_broken || evidence->stalled)
		return ladder->unproven == REMEDY_RESET ? REMEDY_REBUILD : REMEDY_RESET;
	if (evidence->send_error || evidence->paths_stale)
		return REMEDY_RESUME;
	return REMEDY_NONE;
}

uint64_t ladder_backoff_ns(const struct ladder *ladder)
{
	uint64_t backoff_ns = ladder->first_backoff_ns;

	if (ladder->steps < PROMPT_STEPS)
		return 0;
	for (uint32_t i = PROMPT_STEPS; i < ladder->steps && backoff_ns < ladder->max_backoff_ns;
	     i++)
		backoff_ns *= 2;
	return MIN(backoff_ns, ladder->max_backoff_ns);
}

void ladder_step_taken(struct ladder *ladder, enum remedy remedy)
{
	/* A wait is not an attempt. A step before it failed because of the port, and is retried. */
	if (remedy != REMEDY_WAIT)
		ladder->steps = MIN(ladder->steps + 1, MAX_STEPS);
	if (remedy >= REMEDY_REBUILD)
		ladder->failed_rebuilds = 0;
	ladder->unproven = remedy;
}

void ladder_step_failed(struct ladder *ladder)
{
	ladder->steps = MIN(MAX(ladder->steps + 1, PROMPT_STEPS), MAX_STEPS);
}

void ladder_rebuild_refused(struct ladder *ladder)
{
	ladder->failed_rebuilds++;
}

void ladder_cured(struct ladder *ladder, uint64_t now_ns)
{
	ladder->cured_at_ns = now_ns;
	ladder->failed_rebuilds = 0;
	ladder->unproven = REMEDY_NONE;
}
