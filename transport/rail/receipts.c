#include "transport/rail/receipts.h"

#include <errno.h>
#include <stdlib.h>

#include "transport/support/util.h"

/* There is room for a full ring while a full ring's outcomes have yet to be reported. */
int receipts_init(struct receipts *receipts, uint32_t tx_depth)
{
	const uint32_t size = round_up_pow2(2 * tx_depth);

	*receipts = (struct receipts){ .entries = calloc(size, sizeof(*receipts->entries)),
				       .mask = size - 1 };
	return receipts->entries ? 0 : -ENOMEM;
}

void receipts_fini(struct receipts *receipts)
{
	free(receipts->entries);
	receipts->entries = NULL;
}

void receipts_promote(struct receipts *receipts, uint32_t position)
{
	const struct udg_sent promoted = *receipts_at(receipts, position);

	for (; position != receipts->settled; position--)
		*receipts_at(receipts, position) = *receipts_at(receipts, position - 1);
	*receipts_at(receipts, position) = promoted;
}
