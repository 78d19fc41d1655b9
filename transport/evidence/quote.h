/* Putting any bytes into a format as one string, which they can neither end nor make invalid. */
#ifndef UDGRAM_EVIDENCE_QUOTE_H
#define UDGRAM_EVIDENCE_QUOTE_H

#include "transport/support/text.h"

enum quote_style {
	QUOTE_JSON,
	QUOTE_PROMETHEUS
};

/* Adds the quotation marks too. A byte that is not part of valid UTF-8 becomes '?'. */
void quote(struct text *text, const char *string, enum quote_style style);

#endif
