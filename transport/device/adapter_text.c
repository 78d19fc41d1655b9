#include "transport/device/adapter_text.h"

#include <stdio.h>

static const char *finding_text(enum udg_finding finding)
{
	switch (finding) {
	case UDG_FINDING_HARDWARE_OWNS_CQE:
		return "the hardware still owns the CQE";
	case UDG_FINDING_CQE_MISSED:
		return "a CQE is ready and we missed it";
	case UDG_FINDING_DOORBELL_NOT_RUNG:
		return "the doorbell was never rung";
	case UDG_FINDING_NONE:
		break;
	}
	return NULL;
}

struct adapter_text adapter_text(const struct udg_adapter_state *state)
{
	struct adapter_text out = { "the provider cannot show who owns the CQE" };
	const char *finding = finding_text(state->finding);

	if (finding)
		(void)snprintf(out.text, sizeof(out.text),
			       "%s: consumer index %u in a CQ of %u, owner bit %u, opcode 0x%x, "
			       "doorbell counter %u",
			       finding, state->cq_consumer_index, state->cq_size,
			       state->cqe_owner_bit, state->cqe_opcode, state->doorbell_counter);
	return out;
}
