/* The device's own address: publishing it, and following it when the fabric moves it. */
#ifndef UDGRAM_DEVICE_VERBS_IDENTITY_H
#define UDGRAM_DEVICE_VERBS_IDENTITY_H

#include "transport/device/verbs/state.h"

/* BLOCKING. Points the path for probes at `port`. Nothing may be posted meanwhile. */
int verbs_aim_self_path(struct verbs_state *verbs, const struct verbs_port *port);

/* Tells the transport and the CM where the current QP is. */
void verbs_publish_identity(struct verbs_state *verbs);

/* As refresh() in struct device_ops. */
int verbs_refresh(struct device *device);

#endif
