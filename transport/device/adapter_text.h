/* What a device's inspect() has found, in the same words for the log and for a report. */
#ifndef UDGRAM_DEVICE_ADAPTER_TEXT_H
#define UDGRAM_DEVICE_ADAPTER_TEXT_H

#include <udgram.h>

struct adapter_text {
	char text[192];
};

struct adapter_text adapter_text(const struct udg_adapter_state *state);

#endif
