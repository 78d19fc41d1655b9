/* From what doctor saw to what it means, and what to do about it. It does no I/O. */
#ifndef UDPERF_DOCTOR_FINDINGS_H
#define UDPERF_DOCTOR_FINDINGS_H

#include <jansson.h>
#include <stdbool.h>

/* Whether udg_open() would take this entry of `devices`. It needs no IP address. */
bool port_is_usable(const json_t *port);

/* [{severity, message, remedy}]. The severity is "error", "warning" or "info". */
json_t *findings_draw(const json_t *report);

#endif
