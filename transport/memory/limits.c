#include "transport/memory/limits.h"

#include <errno.h>
#include <unistd.h>

#include "transport/support/text.h"

uint64_t limit_lockable_bytes(const struct device *device)
{
	struct memlock memlock;

	if (!device->caps.pins_memory)
		return MEMORY_UNLIMITED;
	memlock = machine_memlock();
	return memlock.limit_bytes - MIN(memlock.pinned_bytes, memlock.limit_bytes);
}

bool limit_is_shortage(int code)
{
	/* A locked-memory limit of zero gives EPERM. */
	return code == -ENOMEM || code == -EAGAIN || code == -ENOSPC ||
	       (code == -EPERM && machine_memlock().limit_bytes == 0);
}

enum udg_limit limit_diagnose(const struct device *device, uint64_t bytes)
{
	/* Whole pages are pinned, and an unaligned region touches one more. */
	const size_t page = (size_t)sysconf(_SC_PAGESIZE);
	const uint64_t pinned = align_up(bytes, page) + page;

	if (pinned > limit_lockable_bytes(device))
		return UDG_LIMIT_MEMLOCK;
	if (device->caps.pins_memory && pinned > machine_available_bytes())
		return UDG_LIMIT_MEMORY;
	return UDG_LIMIT_DEVICE;
}

static void explain_memlock(struct text *text)
{
	const struct memlock memlock = machine_memlock();

	text_printf(text, "the locked-memory limit is %s", size_text(memlock.limit_bytes).text);
	if (memlock.pinned_bytes)
		text_printf(text, ", with %s in use", size_text(memlock.pinned_bytes).text);
	text_printf(text, ". Raise it with `ulimit -l`, LimitMEMLOCK= for a systemd service, or "
			  "`--ulimit memlock=-1` for a container");
}

struct limit_text limit_text(enum udg_limit limit)
{
	struct limit_text result;
	struct text text = text_start(result.text, sizeof(result.text));

	if (limit == UDG_LIMIT_MEMLOCK)
		explain_memlock(&text);
	else if (limit == UDG_LIMIT_MEMORY)
		text_printf(&text, "the machine or the process is out of memory. Free some, or "
				   "check `ulimit -v` and the container's memory limit");
	else
		text_printf(&text, "the device has reached its own limit on registered memory. "
				   "Register less, or measure the limit with `udperf doctor "
				   "--probe-mr 1M`");
	return result;
}
