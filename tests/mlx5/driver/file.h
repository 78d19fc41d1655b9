/* The device file: one context for each descriptor. These take the lock themselves. */
#ifndef UDGRAM_TESTS_MLX5_DRIVER_FILE_H
#define UDGRAM_TESTS_MLX5_DRIVER_FILE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

bool file_device_exists(void);
bool file_is_ours(int fd);

/* Those that return an int return 0 or an errno. */
int file_open(int fd);
int file_command(int fd, const void *bytes);
void file_close(int fd);

/* `page` is fresh memory, which stands for the doorbell page at `offset` in the file. */
int file_map(int fd, off_t offset, void *page);

/* Call before any of the process's memory is unmapped. */
void file_unmapping(const void *start, size_t length);

#endif
