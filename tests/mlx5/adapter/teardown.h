/* Ends objects, one at a time or a whole context at once. */
#ifndef UDGRAM_TESTS_MLX5_ADAPTER_TEARDOWN_H
#define UDGRAM_TESTS_MLX5_ADAPTER_TEARDOWN_H

#include "tests/mlx5/adapter/objects.h"

/* Nothing may be using the object. */
void teardown_object(struct object *object);

/* Frees all that is in the context. Its commands then fail with `error`. */
void teardown_context(struct context *context, int error);

#endif
