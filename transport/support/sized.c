#include "transport/support/sized.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "transport/support/error.h"

/* No struct of ours will grow this large, so a bigger `size` was never set. */
#define SIZE_LIMIT 4096u

int sized_check(const void *theirs, const char *name, struct udg_error *error)
{
	uint32_t size;

	if (!theirs)
		return error_set(error, -EINVAL, "the pointer to %s is NULL", name);
	memcpy(&size, theirs, sizeof(size));
	if (size < sizeof(size) || size > SIZE_LIMIT || size % sizeof(size))
		return error_set(error, -EINVAL,
				 "%s has size %" PRIu32
				 ": clear the struct, then set its `size` to its sizeof",
				 name, size);
	return (int)size;
}

int sized_read(void *ours, size_t our_size, const void *theirs, const char *name,
	       struct udg_error *error)
{
	const int size = sized_check(theirs, name, error);
	const uint8_t *bytes = theirs;

	if (size < 0)
		return size;
	for (size_t i = our_size; i < (size_t)size; i++)
		if (bytes[i])
			return error_set(error, -E2BIG,
					 "%s sets a field, at offset %zu, that this libudgram does "
					 "not have: leave it zero, or upgrade the library",
					 name, i);
	memset(ours, 0, our_size);
	memcpy(ours, theirs, MIN((size_t)size, our_size));
	return 0;
}

int sized_write(void *theirs, const void *ours, size_t our_size, const char *name,
		struct udg_error *error)
{
	const size_t tag = sizeof(uint32_t);
	const int size = sized_check(theirs, name, error);
	uint8_t *fields;

	if (size < 0)
		return size;
	fields = (uint8_t *)theirs + tag;
	memset(fields, 0, (size_t)size - tag);
	memcpy(fields, (const uint8_t *)ours + tag, MIN((size_t)size, our_size) - tag);
	return 0;
}
