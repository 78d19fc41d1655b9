/* What the kernel says of this process's locked memory, and of the machine's memory. */
#ifndef UDGRAM_MEMORY_MACHINE_H
#define UDGRAM_MEMORY_MACHINE_H

#include <stdint.h>

#define MEMORY_UNLIMITED UINT64_MAX

struct memlock {
	uint64_t limit_bytes;  /* MEMORY_UNLIMITED if there is none, or the process is exempt */
	uint64_t pinned_bytes; /* counted against the limit now; zero if there is none */
};

struct memlock machine_memlock(void);

/* MEMORY_UNLIMITED if the kernel does not say. */
uint64_t machine_available_bytes(void);

/* The kernel's own slabs, page tables and vmalloc space. Every process adds to it. */
uint64_t machine_kernel_bytes(void);

#endif
