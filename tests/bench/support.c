#include "tests/bench/support.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void bench_fail(const char *what, const char *why)
{
	fprintf(stderr, "%s: %s: %s\n", program_invocation_short_name, what, why);
	exit(1);
}

double bench_number(const char *text)
{
	char *end;
	const double value = strtod(text, &end);

	if (*end || !(value > 0))
		bench_fail(text, "not a positive number");
	return value;
}

static double read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double bench_seconds(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

double bench_cpu_seconds(void)
{
	return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

uint64_t bench_proc_bytes(const char *path, const char *name)
{
	FILE *file = fopen(path, "re");
	char line[256];

	if (!file)
		bench_fail(path, strerror(errno));
	while (fgets(line, sizeof(line), file)) {
		if (strncmp(line, name, strlen(name)) == 0) {
			fclose(file);
			return strtoull(line + strlen(name) + 1, NULL, 10) * 1024;
		}
	}
	bench_fail(name, "the kernel does not report it");
}

struct udg_endpoint *bench_open(struct udg_config config, const char *backend, const char *bind)
{
	struct udg_endpoint *endpoint;
	struct udg_error error;

	config.size = sizeof(config);
	config.backend = strcmp(backend, "verbs") == 0 ? UDG_BACKEND_VERBS : UDG_BACKEND_UDP;
	config.bind = bind;
	config.log = "warn";
	if (udg_open(&config, &endpoint, &error) < 0)
		bench_fail("udg_open", error.message);
	return endpoint;
}

udg_peer_id bench_peer_add(struct udg_endpoint *from, struct udg_endpoint *to)
{
	struct udg_info info = { .size = sizeof(info) };
	struct udg_peer_info peer_info = { .size = sizeof(peer_info) };
	udg_peer_id peer;

	bench_check(to, udg_info_get(to, &info));
	bench_check(from, udg_peer_add(from, info.address, &peer));
	while (peer_info.state != UDG_PEER_READY) {
		bench_check(to, udg_process(to, 0));
		bench_check(from, udg_process(from, 1));
		bench_check(from, udg_peer_info_get(from, peer, &peer_info));
		if (peer_info.state == UDG_PEER_UNREACHABLE)
			bench_fail(info.address, "unreachable");
	}
	return peer;
}

int bench_check(struct udg_endpoint *endpoint, int result)
{
	if (result < 0)
		bench_fail(strerror(-result), udg_last_error(endpoint));
	return result;
}
