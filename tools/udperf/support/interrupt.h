/* Ctrl-C and SIGTERM ask a run to end early, with its report. */
#ifndef UDPERF_SUPPORT_INTERRUPT_H
#define UDPERF_SUPPORT_INTERRUPT_H

#include <stdbool.h>

void interrupt_catch(void);

/* For a child process, which hears from its parent instead. */
void interrupt_ignore(void);

bool interrupted(void);

/* Readable from the interrupt on, so that a wait cannot miss it. Only watch it. */
int interrupt_fd(void);

#endif
