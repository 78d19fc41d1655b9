#include "transport/support/leak.h"

#include <stdatomic.h>
#include <stdlib.h>

struct leak {
	const void *block;
	struct leak *next;
};

static _Atomic(struct leak *) leaks;

void leak_on_purpose(const void *block)
{
	struct leak *leak = malloc(sizeof(*leak));

	if (!leak)
		return;
	leak->block = block;
	leak->next = atomic_exchange(&leaks, leak);
}
