/* Before the direct path carries a message, it has to carry a few packets to its own QP. */
#ifndef UDGRAM_DEVICE_VERBS_PROOF_H
#define UDGRAM_DEVICE_VERBS_PROOF_H

#include "transport/device/verbs/state.h"

/*
 * BLOCKING. Returns NULL if all went well, and otherwise what did not, as static text. `scratch`
 * is an rx_pool slot to send from, which the QP may go on reading after a failure.
 */
const char *verbs_prove_direct(struct verbs_state *verbs, uint8_t *scratch);

#endif
