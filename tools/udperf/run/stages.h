/* A worker's thread: the stages of a test, each started when the board releases it. */
#ifndef UDPERF_RUN_STAGES_H
#define UDPERF_RUN_STAGES_H

/* Takes a struct worker that is open, and closes it. */
void *stages_run(void *argument);

#endif
