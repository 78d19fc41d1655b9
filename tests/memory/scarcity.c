#include "tests/memory/scarcity.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/base/census.h"

/* Declares both names that --wrap gives a function, and starts the definition of ours. */
#define WRAP(type, name, parameters)                                                               \
	type __real_##name parameters;                                                             \
	type __wrap_##name parameters;                                                             \
	type __wrap_##name parameters

static _Atomic int64_t blocks;
static _Atomic int64_t mapped_pages;
static _Atomic uint64_t requests;
static _Atomic uint64_t first_refused;
static _Atomic uint64_t refusals;
static atomic_bool struck;

struct holdings scarcity_holdings(void)
{
	return (struct holdings){ blocks, mapped_pages, census_descriptors() };
}

void scarcity_begin(uint32_t granted, uint32_t refused)
{
	struck = false;
	first_refused = requests + granted;
	refusals = refused;
}

bool scarcity_has_struck(void)
{
	return struck;
}

bool scarcity_end(void)
{
	refusals = 0;
	return atomic_exchange(&struck, false);
}

static bool refuse(int code)
{
	if (requests++ - first_refused >= refusals)
		return false;
	struck = true;
	errno = code;
	return true;
}

static void *counted(void *block)
{
	blocks += block != NULL;
	return block;
}

static int64_t pages(size_t length)
{
	const int64_t page = sysconf(_SC_PAGESIZE);

	return ((int64_t)length + page - 1) / page;
}

WRAP(void *, malloc, (size_t size))
{
	return refuse(ENOMEM) ? NULL : counted(__real_malloc(size));
}

WRAP(void *, calloc, (size_t count, size_t size))
{
	return refuse(ENOMEM) ? NULL : counted(__real_calloc(count, size));
}

WRAP(void *, aligned_alloc, (size_t alignment, size_t size))
{
	return refuse(ENOMEM) ? NULL : counted(__real_aligned_alloc(alignment, size));
}

WRAP(char *, strdup, (const char *string))
{
	return refuse(ENOMEM) ? NULL : counted(__real_strdup(string));
}

WRAP(void *, realloc, (void *block, size_t size))
{
	if (refuse(ENOMEM))
		return NULL;
	return block ? __real_realloc(block, size) : counted(__real_realloc(NULL, size));
}

WRAP(void *, reallocarray, (void *block, size_t count, size_t size))
{
	return __wrap_realloc(block, count * size);
}

WRAP(void, free, (void *block))
{
	blocks -= block != NULL;
	__real_free(block);
}

WRAP(void *, mmap, (void *address, size_t length, int protection, int flags, int fd, off_t offset))
{
	void *mapping = refuse(ENOMEM)
				? MAP_FAILED
				: __real_mmap(address, length, protection, flags, fd, offset);

	mapped_pages += mapping == MAP_FAILED ? 0 : pages(length);
	return mapping;
}

WRAP(int, munmap, (void *address, size_t length))
{
	mapped_pages -= pages(length);
	return __real_munmap(address, length);
}

WRAP(int, pthread_create,
     (pthread_t * thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument))
{
	return refuse(EAGAIN) ? EAGAIN : __real_pthread_create(thread, attributes, run, argument);
}

WRAP(int, socket, (int family, int type, int protocol))
{
	return refuse(EMFILE) ? -1 : __real_socket(family, type, protocol);
}

WRAP(int, eventfd, (unsigned int count, int flags))
{
	return refuse(EMFILE) ? -1 : __real_eventfd(count, flags);
}

WRAP(int, epoll_create1, (int flags))
{
	return refuse(EMFILE) ? -1 : __real_epoll_create1(flags);
}

WRAP(int, timerfd_create, (int clock, int flags))
{
	return refuse(EMFILE) ? -1 : __real_timerfd_create(clock, flags);
}
