/* Looks at the machine, and changes nothing. */
#ifndef UDPERF_DOCTOR_SURVEY_H
#define UDPERF_DOCTOR_SURVEY_H

#include <jansson.h>

#define MEMLOCK_UNLIMITED (-1)

/* Adds `devices`, `kernel`, the memlock keys and `socket_buffers` to the report. */
void survey_machine(json_t *report);

#endif
