/* What each side does in each test. */
#ifndef UDPERF_RUN_ROLES_H
#define UDPERF_RUN_ROLES_H

#include "tools/udperf/run/worker.h"

/* bw */
extern const struct role role_sender;
extern const struct role role_receiver;
extern const struct role role_duplex;

/* lat */
extern const struct role role_pinger;
extern const struct role role_ponger;

#endif
