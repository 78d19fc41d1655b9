#include "tests/mlx5/fabric/fabric.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

struct fabric *fabric;
uint32_t this_node;

static struct fabric *map_file(const char *path, int flags)
{
	const int fd = open(path, O_RDWR | O_CLOEXEC | flags, 0600);
	void *map = MAP_FAILED;

	if (fd >= 0 && (!(flags & O_CREAT) || ftruncate(fd, sizeof(*fabric)) == 0))
		map = mmap(NULL, sizeof(*fabric), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (map == MAP_FAILED)
		fprintf(stderr, "mlx5 model: cannot map the fabric %s: %s\n", path,
			strerror(errno));
	else
		madvise(map, sizeof(*fabric), MADV_DONTDUMP);
	if (fd >= 0)
		close(fd);
	return map == MAP_FAILED ? NULL : map;
}

bool fabric_create(const char *path, const struct topology *topology)
{
	fabric = map_file(path, O_CREAT | O_EXCL);
	if (!fabric)
		return false;
	fabric->version = FABRIC_VERSION;
	fabric->topology = *topology;
	for (uint32_t node = 0; node < MAX_NODES; node++)
		for (uint32_t port = 1; fabric_has_port(port); port++)
			if (!fabric_is_roce(port))
				fabric_port(node, port)->lid = (uint16_t)(16 * (node + 1) + port);
	return true;
}

bool fabric_attach(void)
{
	const char *path, *node;
	struct fabric *map;

	if (fabric)
		return true;
	path = getenv(FABRIC_VARIABLE);
	node = getenv(NODE_VARIABLE);
	if (!path || !node || strtoul(node, NULL, 10) >= MAX_NODES) {
		fputs("mlx5 model: the environment names no fabric and node. "
		      "Run this under tests/mlx5/run.\n",
		      stderr);
		return false;
	}
	map = map_file(path, 0);
	if (!map)
		return false;
	if (map->version != FABRIC_VERSION) {
		fprintf(stderr, "mlx5 model: %s is from another version. Rebuild.\n", path);
		munmap(map, sizeof(*map));
		return false;
	}
	this_node = (uint32_t)strtoul(node, NULL, 10);
	fabric = map;
	return true;
}

uint64_t fabric_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void fabric_sleep(struct process *process, uint64_t timeout_ns)
{
	const struct timespec timeout = { (time_t)(timeout_ns / 1000000000),
					  (long)(timeout_ns % 1000000000) };

	syscall(SYS_futex, &process->asleep, FUTEX_WAIT, 1, &timeout, NULL, 0);
}

void fabric_wake(struct process *process)
{
	if (process->asleep && atomic_exchange(&process->asleep, 0))
		syscall(SYS_futex, &process->asleep, FUTEX_WAKE, 1, NULL, NULL, 0);
}
