/* The public calls that only read the endpoint, or hand a request to one of its parts. */
#include "transport/device/fault/fault.h"
#include "transport/endpoint/endpoint.h"
#include "transport/support/sized.h"

static int copy_out(struct udg_endpoint *endpoint, void *theirs, const void *ours, size_t size,
		    const char *name)
{
	return endpoint_result(endpoint, sized_write(theirs, ours, size, name, &endpoint->error));
}

const char *udg_last_error(const struct udg_endpoint *endpoint)
{
	return endpoint ? endpoint->last_error : "the endpoint is NULL";
}

int udg_info_get(struct udg_endpoint *endpoint, struct udg_info *info)
{
	const int result = endpoint_check_owner(endpoint);

	if (result < 0)
		return result;
	if (endpoint->registrations)
		reg_pool_limits(endpoint->registrations, &endpoint->info.registration_count,
				&endpoint->info.registration_bytes);
	return copy_out(endpoint, info, &endpoint->info, sizeof(*info), "udg_info");
}

int udg_raw_address_get(struct udg_endpoint *endpoint, struct udg_raw_address *address)
{
	const int result = endpoint_check_owner(endpoint);

	if (result < 0)
		return result;
	return copy_out(endpoint, address, &endpoint->raw_address, sizeof(*address),
			"udg_raw_address");
}

int udg_stats_get(struct udg_endpoint *endpoint, struct udg_stats *out)
{
	const int result = endpoint_check_owner(endpoint);
	struct udg_stats *stats;

	if (result < 0)
		return result;
	stats = &endpoint->context.stats;
	stats->tx_outstanding = tx_outstanding(&endpoint->ring);
	stats->max_tx_outstanding = MAX(stats->max_tx_outstanding, stats->tx_outstanding);
	stats->rx_held = endpoint->holds.count;
	stats->log_lines_dropped = endpoint->context.log.dropped;
	return copy_out(endpoint, out, stats, sizeof(*stats), "udg_stats");
}

int udg_report_get(struct udg_endpoint *endpoint, struct udg_report *report)
{
	const int result = endpoint_check_owner(endpoint);

	if (result < 0)
		return result;
	if (endpoint->incident.report.cause == UDG_CAUSE_NONE)
		return endpoint_fail(endpoint, -ENODATA, "there has been no fault to report");
	return copy_out(endpoint, report, &endpoint->incident.report, sizeof(*report),
			"udg_report");
}

int udg_log_set(struct udg_endpoint *endpoint, const char *levels)
{
	const int result = endpoint_check_owner(endpoint);

	if (result < 0)
		return result;
	return endpoint_result(endpoint, log_configure(&endpoint->context.log, levels ? levels : "",
						       &endpoint->error));
}

int udg_fault_inject(struct udg_endpoint *endpoint, const char *spec)
{
	int result = endpoint_check_open(endpoint);

	if (result < 0)
		return result;
	if (!endpoint->faults)
		return endpoint_fail(
			endpoint, -EOPNOTSUPP,
			"this endpoint has no fault device; open it with `fault` set to \"\"");
	result = fault_plan_add(endpoint->faults, spec ? spec : "", &endpoint->error);
	if (result < 0)
		return endpoint_result(endpoint, result);
	log_info(&endpoint->context.log, LOG_FAULT, "injecting %s", spec ? spec : "nothing");
	endpoint_kick(endpoint);
	return 0;
}

int udg_memory_add(struct udg_endpoint *endpoint, const void *address, size_t length)
{
	const int result = endpoint_check_open(endpoint);

	if (result < 0)
		return result;
	endpoint_kick(endpoint);
	return endpoint_result(
		endpoint, reg_pool_add(endpoint->registrations, address, length, &endpoint->error));
}

int udg_memory_remove(struct udg_endpoint *endpoint, const void *address)
{
	const int result = endpoint_check_owner(endpoint);

	/* By the time that close calls back, it has already let go of every region. */
	if (result < 0 || !endpoint->registrations)
		return result;
	return endpoint_result(endpoint,
			       reg_pool_remove(endpoint->registrations, address, &endpoint->error));
}
