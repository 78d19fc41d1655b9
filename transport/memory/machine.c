#include "transport/memory/machine.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "transport/support/util.h"

struct proc_file {
	char text[8 * KIB]; /* empty if it cannot be read */
};

static void proc_read(struct proc_file *file, const char *path)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length = 0;

	if (fd >= 0) {
		length = read(fd, file->text, sizeof(file->text) - 1);
		close(fd);
	}
	file->text[MAX(length, 0)] = '\0';
}

/* The value of a line such as "VmPin:  64 kB", in bytes. */
static uint64_t proc_bytes(const struct proc_file *file, const char *label, uint64_t if_missing)
{
	const char *line = strstr(file->text, label);

	return line ? strtoull(line + strlen(label), NULL, 10) * KIB : if_missing;
}

static bool has_ipc_lock(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = { 0 };

	return syscall(SYS_capget, &header, data) == 0 &&
	       (data[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK));
}

/* Only the initial user namespace maps every user, and only there does the capability count. */
static bool in_initial_user_namespace(void)
{
	struct proc_file map;

	proc_read(&map, "/proc/self/uid_map");
	return map.text[0] == '\0' || strstr(map.text, " 4294967295");
}

struct memlock machine_memlock(void)
{
	struct proc_file status;
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY ||
	    (has_ipc_lock() && in_initial_user_namespace()))
		return (struct memlock){ .limit_bytes = MEMORY_UNLIMITED };
	/* RDMA charges VmPin, not VmLck, against the limit. */
	proc_read(&status, "/proc/self/status");
	return (struct memlock){ .limit_bytes = limit.rlim_cur,
				 .pinned_bytes = proc_bytes(&status, "\nVmPin:", 0) };
}

uint64_t machine_available_bytes(void)
{
	struct proc_file info;

	proc_read(&info, "/proc/meminfo");
	return proc_bytes(&info, "\nMemAvailable:", MEMORY_UNLIMITED);
}

uint64_t machine_kernel_bytes(void)
{
	struct proc_file info;

	proc_read(&info, "/proc/meminfo");
	return proc_bytes(&info, "\nSUnreclaim:", 0) + proc_bytes(&info, "\nPageTables:", 0) +
	       proc_bytes(&info, "\nVmallocUsed:", 0);
}
