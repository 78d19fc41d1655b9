#ifndef UDPERF_SESSION_CLIENT_H
#define UDPERF_SESSION_CLIENT_H

#include "tools/udperf/session/session.h"

/* Runs one test to its end. As with session_run(), a failure may still leave a report. */
bool client_run_test(struct session *session, json_t **report, struct udg_error *error);

/* To the server that `options` names, or to a new local one. */
bool client_connect(struct link *link, const struct options *options, struct udg_error *error);

#endif
