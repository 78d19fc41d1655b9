/*
 * What a default endpoint costs while nothing happens, after it has sent to a peer.
 *
 *   idle BACKEND ADDRESS SECONDS
 */
#include <stdio.h>

#include "tests/bench/support.h"

static const double settle_s = 3;

static uint64_t locked_bytes(void)
{
	return bench_proc_bytes("/proc/self/status", "VmPin") +
	       bench_proc_bytes("/proc/self/status", "VmLck");
}

int main(int argc, char **argv)
{
	if (argc != 4)
		bench_fail("usage", "BACKEND ADDRESS SECONDS");
	const double seconds = bench_number(argv[3]);
	struct udg_endpoint *endpoint = bench_open((struct udg_config){ 0 }, argv[1], argv[2]);
	const uint64_t locked = locked_bytes();
	struct udg_endpoint *other = bench_open((struct udg_config){ 0 }, argv[1], argv[2]);

	bench_check(endpoint, udg_send(endpoint, bench_peer_add(endpoint, other), "", 1, 0));
	bench_check(endpoint, udg_flush(endpoint, 10000));
	/* The sender asks for an echo soon after, and is not idle until it has had one. */
	for (const double end = bench_seconds() + settle_s; bench_seconds() < end;) {
		bench_check(other, udg_process(other, 10));
		bench_check(endpoint, udg_process(endpoint, 10));
	}

	const double start = bench_seconds();
	const double cpu_start = bench_cpu_seconds();
	for (int left_ms; (left_ms = (int)((start + seconds - bench_seconds()) * 1000)) > 0;)
		bench_check(endpoint, udg_process(endpoint, left_ms));
	const double share = (bench_cpu_seconds() - cpu_start) / (bench_seconds() - start);

	printf("{\"cpu_percent\": %f, \"locked_mib\": %f}\n", 100 * share,
	       (double)locked / (1 << 20));
	udg_close(other);
	udg_close(endpoint);
	return 0;
}
