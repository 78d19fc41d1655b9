#include "tests/mlx5/adapter/teardown.h"

#include "tests/mlx5/adapter/doorbell.h"
#include "tests/mlx5/adapter/events.h"

void teardown_object(struct object *object)
{
	if (object->kind == OBJECT_QP)
		doorbell_detach((struct qp *)object);
	events_forget(object);
	object_free(object);
}

void teardown_context(struct context *context, int error)
{
	for (enum object_kind kind = OBJECT_QP; kind != OBJECT_CONTEXT; kind--)
		for (struct object *object = objects_first(kind), *next; object; object = next) {
			next = object->next;
			if (object->context == context)
				teardown_object(object);
		}
	context->error = error;
}
