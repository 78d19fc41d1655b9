#include "tests/sim/software/loans.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define SLOT_COUNT 8u
#define SLOT_BYTES (4 * KIB)
#define REGION_BYTES (SLOT_COUNT * SLOT_BYTES)
#define SPOILED 0x5a

/* The call waits a moment for a helper thread, whose job the simulation runs inside it. */
static int add_region(struct udg_endpoint *endpoint, const uint8_t *region)
{
	int result;

	world.thread = THREAD_ANY;
	result = udg_memory_add(endpoint, region, REGION_BYTES);
	world.thread = THREAD_LOOP;
	return result;
}

static void declare(struct loans *loans, struct udg_endpoint *endpoint)
{
	/* Aligned, so that how it is cut into pages does not differ from one run to the next. */
	uint8_t *memory = world_alloc(REGION_BYTES + SLOT_BYTES);
	uint8_t *region = memory + (SLOT_BYTES - (uintptr_t)memory % SLOT_BYTES);

	if (add_region(endpoint, region) == 0)
		loans->region = region;
}

uint8_t *loans_take(struct loans *loans, struct udg_endpoint *endpoint, uint32_t length)
{
	const uint32_t slot = (uint32_t)__builtin_ctz(~loans->taken);
	uint8_t *loan;

	if (!loans->region)
		declare(loans, endpoint);
	if (loans->region && slot < SLOT_COUNT && length <= SLOT_BYTES) {
		loans->taken |= 1u << slot;
		return loans->region + slot * SLOT_BYTES;
	}
	loan = malloc(length);
	REQUIRE(loan, "out of memory");
	return loan;
}

void loans_return(struct loans *loans, uint8_t *loan, uint32_t length)
{
	const uintptr_t offset = (uintptr_t)loan - (uintptr_t)loans->region;

	if (loans->region && offset < REGION_BYTES) {
		memset(loan, SPOILED, length);
		loans->taken &= ~(1u << offset / SLOT_BYTES);
	} else {
		explicit_bzero(loan, length);
		free(loan);
	}
}

void loans_recall(struct loans *loans, struct udg_endpoint *endpoint)
{
	const int result = loans->region ? udg_memory_remove(endpoint, loans->region) : 0;

	REQUIRE(result == 0 || (result == -EBUSY && loans->taken),
		"udg_memory_remove() failed with %d", result);
	if (result != 0 || !loans->region)
		return;
	/* Slots that are still taken belong to messages that were copied. */
	memset(loans->region, SPOILED, REGION_BYTES);
	if (loans->taken)
		add_region(endpoint, loans->region);
	else
		loans->region = NULL;
}
