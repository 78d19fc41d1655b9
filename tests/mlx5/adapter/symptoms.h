/* What the faults in this node's log do to this process's contexts, QPs and CQs. */
#ifndef UDGRAM_TESTS_MLX5_ADAPTER_SYMPTOMS_H
#define UDGRAM_TESTS_MLX5_ADAPTER_SYMPTOMS_H

/* Faults logged before this call are of no concern to the process. */
void symptoms_start(void);

/* Causes the scheduled faults that are due, and applies all that are new. */
void symptoms_update(void);

#endif
