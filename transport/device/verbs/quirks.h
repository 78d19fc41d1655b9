/* Where an adapter's driver departs from what the verbs manual promises. */
#ifndef UDGRAM_DEVICE_VERBS_QUIRKS_H
#define UDGRAM_DEVICE_VERBS_QUIRKS_H

#include <stdbool.h>
#include <stdint.h>

struct verbs_quirks {
	uint32_t vendor_id;	   /* as ibv_query_device() gives it */
	uint32_t max_inline;	   /* zero if only asking can tell */
	bool has_sound_wr_calls;   /* ibv_wr_*() is used only where it is known to work */
	bool may_be_mlx5;	   /* so try a thread domain, an extended CQ and mlx5dv */
	bool cannot_reset;	   /* RESET is only another name for ERR */
	bool srq_loses_source;	   /* src_qp may be unset for a receive from an SRQ */
	bool omits_last_wqe_event; /* and keeps completions at RESET, so that none is needed */
};

/* A vendor that is not listed gets the cautious defaults, which are all zero. */
struct verbs_quirks verbs_quirks_of(uint32_t vendor_id);

#endif
