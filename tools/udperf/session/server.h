#ifndef UDPERF_SESSION_SERVER_H
#define UDPERF_SESSION_SERVER_H

#include "tools/udperf/session/link.h"

/* Serves one client, or all until an interrupt. Returns the exit status. */
int server_run(const struct options *options);

/* Starts a silent server in a second process, which ends when the link is closed. */
bool server_start_local(struct link *link, const struct options *options, struct udg_error *error);

#endif
