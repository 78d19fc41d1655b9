#include "transport/endpoint/drive.h"

#include "transport/endpoint/endpoint.h"

int drive_check(struct udg_endpoint *endpoint)
{
	const int result = endpoint_check_owner(endpoint);

	if (likely(result == 0) && unlikely(endpoint->in_turn))
		return endpoint_fail(endpoint, -EDEADLK,
				     "a callback cannot run its own endpoint; return to the loop");
	return result;
}

uint64_t drive_deadline_ns(const struct udg_endpoint *endpoint, int timeout_ms)
{
	return timeout_ms < 0
		       ? TIME_NEVER
		       : clock_now(endpoint->context.clock) + (uint64_t)timeout_ms * NS_PER_MS;
}

int drive_until(struct udg_endpoint *endpoint, uint64_t limit_ns)
{
	const int result = poller_process(endpoint->poller, limit_ns);

	if (result < 0 && result != -ESHUTDOWN)
		return endpoint_fail(endpoint, result, "cannot wait: %s", error_text(result));
	return result;
}

int udg_process(struct udg_endpoint *endpoint, int timeout_ms)
{
	const int result = drive_check(endpoint);

	if (result < 0)
		return result;
	return drive_until(endpoint, timeout_ms ? drive_deadline_ns(endpoint, timeout_ms) : 0);
}

int udg_poll(struct udg_endpoint *endpoint)
{
	const int result = drive_check(endpoint);

	if (unlikely(result < 0))
		return result;
	endpoint->watch.armed = 0; /* nobody is listening for a wake-up now */
	return poller_spin(endpoint->poller);
}

int udg_run(struct udg_endpoint *endpoint)
{
	int result = drive_check(endpoint);

	if (result < 0)
		return result;
	while (result >= 0 && !endpoint->stop_requested) {
		result = drive_until(endpoint, TIME_NEVER);
		if (result == -ESHUTDOWN)
			return 0;
	}
	endpoint->stop_requested = false;
	return MIN(result, 0);
}

void udg_stop(struct udg_endpoint *endpoint)
{
	if (endpoint)
		endpoint->stop_requested = true;
}

int udg_fd(struct udg_endpoint *endpoint)
{
	int result = endpoint_check_open(endpoint);

	if (result < 0)
		return result;
	result = poller_fd(endpoint->poller);
	if (result < 0)
		return endpoint_fail(endpoint, result, "cannot make a descriptor: %s",
				     error_text(result));
	return result;
}
