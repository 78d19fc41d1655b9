/*
 * Where libibverbs meets the system. The device file is really /dev/null, on which ioctl() fails,
 * so libibverbs sends its commands by write(). With no RDMA netlink, it finds devices in sysfs.
 */
#undef _FORTIFY_SOURCE /* it would define some of these functions inline */

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <pthread.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/mlx5/adapter/engine.h"
#include "tests/mlx5/adapter/events.h"
#include "tests/mlx5/driver/file.h"

#define DEVICE_PATH "/dev/infiniband/uverbs0"
#define STAND_IN_PATH "/dev/null"

/* Each function has a name of its own in C, so that libc's declarations do not constrain it. */
#define REPLACES(name) __asm__(#name) __attribute__((visibility("default")))

/* Declares `next` as the definition that this library hides: a sanitizer's, or libc's. */
#define FIND_NEXT(name)                                                                            \
	static void *_Atomic cache;                                                                \
	void *const symbol = find_next(&cache, #name);                                             \
	__typeof__(name) *next;                                                                    \
	memcpy(&next, &symbol, sizeof(next))

int shim_open(const char *path, int flags, ...) REPLACES(open);
int shim_close(int fd) REPLACES(close);
ssize_t shim_read(int fd, void *buffer, size_t size) REPLACES(read);
ssize_t shim_write(int fd, const void *bytes, size_t size) REPLACES(write);
void *shim_mmap(void *at, size_t length, int protection, int flags, int fd, off_t offset)
	REPLACES(mmap);
int shim_munmap(void *start, size_t length) REPLACES(munmap);
int shim_stat(const char *path, struct stat *status) REPLACES(stat);
int shim_old_stat(int version, const char *path, struct stat *status) REPLACES(__xstat);
int shim_socket(int domain, int type, int protocol) REPLACES(socket);

/* A child of vfork() shares the model's memory, and must not end its parent's objects. */
static pid_t owner;

static void note_owner(void)
{
	owner = getpid();
}

__attribute__((constructor)) static void follow_owner(void)
{
	note_owner();
	pthread_atfork(NULL, NULL, note_owner);
}

static void *find_next(void *_Atomic *cache, const char *name)
{
	if (!*cache)
		*cache = dlsym(RTLD_NEXT, name);
	return *cache;
}

static int fail_with(int error)
{
	errno = error;
	return -1;
}

int shim_open(const char *path, int flags, ...)
{
	FIND_NEXT(open);
	mode_t mode = 0;
	va_list args;
	int fd, error;

	va_start(args, flags);
	if (flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE)
		mode = va_arg(args, mode_t);
	va_end(args);
	if (strcmp(path, DEVICE_PATH))
		return next(path, flags, mode);
	fd = next(STAND_IN_PATH, flags, mode);
	error = fd < 0 ? 0 : file_open(fd);
	if (!error)
		return fd;
	shim_close(fd);
	return fail_with(error);
}

int shim_close(int fd)
{
	FIND_NEXT(close);

	if (file_is_ours(fd) && getpid() == owner) {
		file_close(fd);
	} else if (events_own(fd) && getpid() == owner) {
		engine_lock();
		events_close(fd);
		engine_unlock();
	}
	return next(fd);
}

ssize_t shim_read(int fd, void *buffer, size_t size)
{
	FIND_NEXT(read);
	ssize_t result = 0;

	if (!events_own(fd))
		return next(fd, buffer, size);
	while (result == 0) {
		int error;

		if (!events_wait(fd))
			return -1;
		engine_lock();
		result = events_take(fd, buffer, size);
		error = errno;
		engine_unlock();
		errno = error;
	}
	return result;
}

ssize_t shim_write(int fd, const void *bytes, size_t size)
{
	FIND_NEXT(write);
	int error;

	if (!file_is_ours(fd))
		return next(fd, bytes, size);
	error = file_command(fd, bytes);
	return error ? fail_with(error) : (ssize_t)size;
}

void *shim_mmap(void *at, size_t length, int protection, int flags, int fd, off_t offset)
{
	FIND_NEXT(mmap);
	void *page;
	int error;

	if (!file_is_ours(fd) || flags & MAP_ANONYMOUS)
		return next(at, length, protection, flags, fd, offset);
	page = next(at, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	error = page == MAP_FAILED ? 0 : file_map(fd, offset, page);
	if (!error)
		return page;
	shim_munmap(page, length);
	errno = error;
	return MAP_FAILED;
}

int shim_munmap(void *start, size_t length)
{
	FIND_NEXT(munmap);

	file_unmapping(start, length);
	return next(start, length);
}

/* libibverbs lists a device only if its file exists. */
int shim_stat(const char *path, struct stat *status)
{
	if (strcmp(path, DEVICE_PATH))
		return fstatat(AT_FDCWD, path, status, 0);
	return file_device_exists() ? fstatat(AT_FDCWD, STAND_IN_PATH, status, 0)
				    : fail_with(ENOENT);
}

/* What stat() compiles to against a glibc older than 2.33, as conda-forge's builds are. */
int shim_old_stat(int version, const char *path, struct stat *status)
{
	(void)version;
	return shim_stat(path, status);
}

int shim_socket(int domain, int type, int protocol)
{
	FIND_NEXT(socket);

	if (domain == AF_NETLINK && protocol == NETLINK_RDMA)
		return fail_with(EPROTONOSUPPORT);
	return next(domain, type, protocol);
}
