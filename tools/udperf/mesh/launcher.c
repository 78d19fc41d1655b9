#include "tools/udperf/mesh/launcher.h"

#include <stdlib.h>

#include "tools/udperf/support/interrupt.h"
#include "tools/udperf/support/util.h"

bool launcher_is_present(void)
{
	return getenv("PMIX_NAMESPACE") != NULL;
}

#ifdef UDPERF_HAVE_PMIX

#include <pmix.h>
#include <poll.h>

#define LEADER_KEY "udperf.mesh.leader"
#define RETRY_PAUSE_MS 50

static pmix_proc_t self;

/* Zero if the launcher does not say. */
static uint32_t job_number(const char *key)
{
	pmix_proc_t job = self;
	pmix_value_t *value;
	uint32_t number = 0;

	job.rank = PMIX_RANK_WILDCARD;
	if (PMIx_Get(&job, key, NULL, 0, &value) != PMIX_SUCCESS)
		return 0;
	if (value->type == PMIX_UINT32)
		number = value->data.uint32;
	PMIX_VALUE_RELEASE(value);
	return number;
}

bool launcher_enter(struct seat *seat, struct udg_error *error)
{
	const pmix_status_t status = PMIx_Init(&self, NULL, 0);

	if (status != PMIX_SUCCESS)
		return fail(error,
			    "cannot reach the launcher over PMIx: %s. Use --hosts and --rank",
			    PMIx_Error_string(status));
	seat->rank = self.rank;
	seat->ranks = job_number(PMIX_JOB_SIZE);
	seat->spans_machines = job_number(PMIX_LOCAL_SIZE) != seat->ranks;
	return true;
}

static bool publish_leader(const struct seat *seat, struct udg_error *error)
{
	char address[HOST_CAPACITY + 8];
	pmix_value_t value = { .type = PMIX_STRING, .data.string = address };

	join_host(address, sizeof(address), seat->leader_host, seat->leader_port);

	pmix_status_t status = PMIx_Put(PMIX_GLOBAL, LEADER_KEY, &value);
	if (status == PMIX_SUCCESS)
		status = PMIx_Commit();
	return status == PMIX_SUCCESS ||
	       fail(error,
		    "the launcher will not pass on rank 0's address: %s. Use --hosts and --rank",
		    PMIx_Error_string(status));
}

static bool fetch_leader(struct seat *seat, uint64_t patience_ns, struct udg_error *error)
{
	const uint64_t deadline_ns = monotonic_ns() + patience_ns;
	const pmix_info_t timeout = { .key = PMIX_TIMEOUT,
				      .value = { .type = PMIX_INT, .data.integer = 1 } };
	pmix_proc_t leader = self;
	pmix_status_t status;
	pmix_value_t *value;
	uint64_t port = 0;

	leader.rank = 0;
	while ((status = PMIx_Get(&leader, LEADER_KEY, &timeout, 1, &value)) != PMIX_SUCCESS) {
		if (interrupted() || monotonic_ns() >= deadline_ns)
			return fail(
				error,
				"rank 0 never gave its address (%s), so there is no report. See "
				"that it starts, or raise --wait",
				PMIx_Error_string(status));
		poll(NULL, 0, RETRY_PAUSE_MS);
	}

	const bool valid = value->type == PMIX_STRING &&
			   parse_host(value->data.string, seat->leader_host, &port);
	PMIX_VALUE_RELEASE(value);
	seat->leader_port = (uint16_t)port;
	return valid || fail(error, "rank 0 gave a bad address. Run one udperf version on all");
}

bool launcher_share_leader(struct seat *seat, uint64_t patience_ns, struct udg_error *error)
{
	return seat->rank == 0 ? publish_leader(seat, error)
			       : fetch_leader(seat, patience_ns, error);
}

void launcher_leave(void)
{
	PMIx_Finalize(NULL, 0);
}

#else

bool launcher_enter(struct seat *seat, struct udg_error *error)
{
	(void)seat;
	return fail(error, "this udperf was built without PMIx, so a launcher cannot start it. "
			   "Install libpmix-dev and build again, or use --hosts and --rank");
}

bool launcher_share_leader(struct seat *seat, uint64_t patience_ns, struct udg_error *error)
{
	(void)patience_ns;
	return launcher_enter(seat, error);
}

void launcher_leave(void)
{
}

#endif
