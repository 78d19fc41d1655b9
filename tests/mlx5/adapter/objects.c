#include "tests/mlx5/adapter/objects.h"

#include <stdlib.h>

/* An lkey is made from a handle, and the lowest lkeys have meanings of their own. */
enum {
	FIRST_HANDLE = 16,
};

static struct object *by_handle[MAX_HANDLES];
static struct object *by_kind[OBJECT_KINDS];
static uint32_t lowest_free = FIRST_HANDLE;

void *object_create(enum object_kind kind, struct context *context, size_t size)
{
	struct object *object;

	while (lowest_free < MAX_HANDLES && by_handle[lowest_free])
		lowest_free++;
	object = lowest_free < MAX_HANDLES ? calloc(1, size) : NULL;
	if (!object)
		return NULL;
	object->kind = kind;
	object->handle = lowest_free;
	object->context = context;
	object->next = by_kind[kind];
	if (object->next)
		object->next->previous = object;
	by_kind[kind] = by_handle[object->handle] = object;
	return object;
}

void object_use(struct object *user, struct object *used)
{
	struct object **slot = user->uses;

	while (*slot)
		slot++;
	*slot = used;
	used->users++;
}

void object_free(struct object *object)
{
	for (size_t i = 0; i < sizeof(object->uses) / sizeof(object->uses[0]); i++)
		if (object->uses[i])
			object->uses[i]->users--;
	*(object->previous ? &object->previous->next : &by_kind[object->kind]) = object->next;
	if (object->next)
		object->next->previous = object->previous;
	by_handle[object->handle] = NULL;
	if (object->handle < lowest_free)
		lowest_free = object->handle;
	free(object);
}

void *object_find(enum object_kind kind, const struct context *context, uint32_t handle)
{
	struct object *object = handle < MAX_HANDLES ? by_handle[handle] : NULL;

	return object && object->kind == kind && object->context == context ? object : NULL;
}

void *objects_first(enum object_kind kind)
{
	return by_kind[kind];
}

struct qp *qp_by_number(uint32_t qpn)
{
	objects_for_each(struct qp, qp, OBJECT_QP)
		if (qp->qpn == qpn)
			return qp;
	return NULL;
}
