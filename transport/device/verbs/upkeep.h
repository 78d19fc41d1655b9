/* The control verbs that joins, departures and events call for while traffic goes on. */
#ifndef UDGRAM_DEVICE_VERBS_UPKEEP_H
#define UDGRAM_DEVICE_VERBS_UPKEEP_H

#include "transport/device/verbs/state.h"

/* As upkeep() in struct device_ops. */
int verbs_upkeep(struct device *device);

#endif
