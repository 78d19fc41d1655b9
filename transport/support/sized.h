/* Copying public structs that start with `size`, across releases in which they differ. */
#ifndef UDGRAM_SUPPORT_SIZED_H
#define UDGRAM_SUPPORT_SIZED_H

#include <udgram.h>

/* Returns the `size` of the caller's struct `name`, or -EINVAL if it cannot be one. */
int sized_check(const void *theirs, const char *name, struct udg_error *error);

/*
 * Copies the caller's struct `name` into ours. Fields that theirs lacks become zero; fields that
 * ours lacks must be zero, or it is -E2BIG.
 */
int sized_read(void *ours, size_t our_size, const void *theirs, const char *name,
	       struct udg_error *error);

/* Copies ours out to the caller's, keeping its `size` and zeroing what we do not have. */
int sized_write(void *theirs, const void *ours, size_t our_size, const char *name,
		struct udg_error *error);

#endif
