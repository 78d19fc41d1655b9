/* One error convention, from the several that libibverbs, its providers and librdmacm have. */
#ifndef UDGRAM_DEVICE_VERBS_RESULT_H
#define UDGRAM_DEVICE_VERBS_RESULT_H

#include <errno.h>
#include <fcntl.h>

#include "transport/device/device.h"

/*
 * The kernel answers EIO to every command for a device that has gone. ENXIO is kept from callers,
 * to whom it would mean that there is no RDMA device to try, and so is ERESTART, which they would
 * take for DEVICE_NEEDS_COMMAND.
 */
static inline int verbs_code(int code)
{
	if (-code == DEVICE_NEEDS_COMMAND)
		return -EINTR;
	return code <= 0 || code == EIO || code == ENXIO ? -ENODEV : -code;
}

/* After a call that returned NULL. */
static inline int verbs_errno(void)
{
	return verbs_code(errno);
}

/* A call may fail with an errno, a negative errno, or -1 and errno set. */
static inline int verbs_result(int result)
{
	if (result == 0)
		return 0;
	if (result == -1)
		return verbs_errno();
	return verbs_code(result < 0 ? -result : result);
}

static inline bool verbs_lacks_descriptors(int result)
{
	return result == -EMFILE || result == -ENFILE;
}

/* Such a failure says nothing of the device, and so is never a reason to settle for less. */
static inline bool verbs_is_shortage(int result)
{
	return result == -ENOMEM || verbs_lacks_descriptors(result);
}

/* Makes a channel's reads fail with EAGAIN when it has no event. */
static inline int verbs_never_block(int fd)
{
	return verbs_result(fcntl(fd, F_SETFL, O_NONBLOCK));
}

#endif
