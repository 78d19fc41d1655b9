#ifndef UDPERF_RUN_ACCOUNTS_H
#define UDPERF_RUN_ACCOUNTS_H

#include "tools/udperf/run/crew.h"

/* One side's final accounts, summed over a crew that has been joined. */
json_t *accounts_of(const struct crew *crew);

#endif
