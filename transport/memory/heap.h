/*
 * A bounded allocator over one private mapping, for messages of any size up to all of it.
 * It makes no system call after heap_create(), and touches a page only when it first hands it out.
 */
#ifndef UDGRAM_MEMORY_HEAP_H
#define UDGRAM_MEMORY_HEAP_H

#include <stdbool.h>
#include <stddef.h>

struct heap;

int heap_create(size_t bytes, struct heap **heap);
void heap_destroy(struct heap *heap);

/* Constant time, aligned to 16 and not cleared. NULL if there is no room. */
void *heap_alloc(struct heap *heap, size_t bytes);
void heap_free(struct heap *heap, void *block);

bool heap_contains(const struct heap *heap, const void *block);

/* The largest request that an empty heap is sure to meet. */
size_t heap_capacity(const struct heap *heap);
size_t heap_used(const struct heap *heap);

#endif
