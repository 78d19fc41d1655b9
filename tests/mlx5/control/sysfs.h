/* The files through which libibverbs finds the device, its GIDs and its P_Keys. */
#ifndef UDGRAM_TESTS_MLX5_CONTROL_SYSFS_H
#define UDGRAM_TESTS_MLX5_CONTROL_SYSFS_H

#include <stdbool.h>

/* Writes each node's tree under FOLDER/nodeN. Says why on stderr if it fails. */
bool sysfs_write(const char *folder);

#endif
