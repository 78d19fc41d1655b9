/* What the benchmark programs share. Each prints its figures as one JSON object. */
#ifndef UDGRAM_TESTS_BENCH_SUPPORT_H
#define UDGRAM_TESTS_BENCH_SUPPORT_H

#include <stdint.h>
#include <udgram.h>

_Noreturn void bench_fail(const char *what, const char *why);

/* A positive number from the command line. */
double bench_number(const char *text);

double bench_seconds(void);
double bench_cpu_seconds(void);

/* A "NAME: N kB" line of a file under /proc, in bytes. */
uint64_t bench_proc_bytes(const char *path, const char *name);

/* `backend` is "udp" or "verbs". */
struct udg_endpoint *bench_open(struct udg_config config, const char *backend, const char *bind);
udg_peer_id bench_peer_add(struct udg_endpoint *from, struct udg_endpoint *to);

/* Passes on a call's result, unless that is an error. */
int bench_check(struct udg_endpoint *endpoint, int result);

#endif
