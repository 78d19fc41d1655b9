/* An endpoint's rails, in order of preference. The first is the one that it reports as its own. */
#ifndef UDGRAM_RAIL_RAILS_H
#define UDGRAM_RAIL_RAILS_H

#include "transport/rail/rail.h"

#define RAILS_MAX JOB_GROUPS_MAX

struct rails {
	uint32_t count;
	struct rail *all[RAILS_MAX + 1]; /* NULL after the last */
};

#define rails_for_each(each, rails)                                                                \
	for (struct rail *const *each##_at = (rails)->all, *each; (each = *each##_at); each##_at++)

/* All but the first. */
#define rails_for_each_spare(each, rails)                                                          \
	for (struct rail *const *each##_at = (rails)->all + 1, *each; (each = *each##_at);         \
	     each##_at++)

static inline struct rail *rails_first(const struct rails *rails)
{
	return rails->all[0];
}

/* Hands each device the packets that wait in its ring. */
static inline void rails_post(const struct rails *rails)
{
	rails_for_each(rail, rails)
		if (rail->ring.posted != rail->ring.head)
			tx_ring_post(&rail->ring);
}

/* Opens one more rail. Its index is filled in here. */
int rails_add(struct rails *rails, struct context *context, struct rail_config config,
	      struct udg_error *error);

/* Closes and frees rails that have never been used. */
void rails_discard(struct rails *rails);

/* Frees them, once each has been closed. */
void rails_fini(struct rails *rails);

#endif
