/* What this process holds, for tests of leaks. */
#ifndef UDGRAM_TESTS_BASE_CENSUS_H
#define UDGRAM_TESTS_BASE_CENSUS_H

#include <stdbool.h>

int census_descriptors(void);

/* The library's own threads, known by their names. */
int census_threads(void);

/* Waits for the count, since a thread that was joined stays in /proc for a moment. */
bool census_threads_reach(int count);

/* Sleeps for a millisecond. Returns false once *waits, which starts at zero, adds up to 30 s. */
bool keep_waiting(int *waits);

#endif
