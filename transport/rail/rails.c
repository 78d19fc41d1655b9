#include "transport/rail/rails.h"

#include <stdlib.h>

#include "transport/support/error.h"

int rails_add(struct rails *rails, struct context *context, struct rail_config config,
	      struct udg_error *error)
{
	struct rail *rail = malloc(sizeof(*rail));
	int result;

	if (!rail)
		return error_set(error, -ENOMEM, "out of memory");
	config.index = (uint8_t)rails->count;
	result = rail_open(rail, context, &config, error);
	if (result < 0) {
		free(rail);
		return result;
	}
	rails->all[rails->count++] = rail;
	return 0;
}

void rails_discard(struct rails *rails)
{
	rails_for_each(rail, rails)
		rail_discard(rail);
	rails_fini(rails);
}

void rails_fini(struct rails *rails)
{
	rails_for_each(rail, rails)
		free(rail);
	*rails = (struct rails){ 0 };
}
