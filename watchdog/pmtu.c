#include "watchdog/pmtu.h"

/* Wrongly doubting a size in use costs far more than wrongly passing over a larger one. */
#define LOSSES_WHEN_VERIFYING 6u
#define LOSSES_WHEN_SEARCHING 3u

/* The search ends when it is this close. */
#define RESOLUTION 4u

/* Nearly every path carries this much, so traffic seldom stays at the floor for long. */
#define LIKELY_SIZE 1200u

static void try_size(struct pmtu *pmtu, uint32_t size)
{
	pmtu->probe = (uint16_t)size;
	pmtu->losses = 0;
}

void pmtu_stop(struct pmtu *pmtu)
{
	try_size(pmtu, 0);
	pmtu->is_verifying = false;
}

static void narrow_down(struct pmtu *pmtu)
{
	if (pmtu->high < pmtu->limit + RESOLUTION)
		pmtu_stop(pmtu);
	else if (pmtu->limit < LIKELY_SIZE && pmtu->high >= LIKELY_SIZE)
		try_size(pmtu, LIKELY_SIZE);
	else
		try_size(pmtu, (pmtu->limit + pmtu->high + 1u) / 2);
}

void pmtu_verify(struct pmtu *pmtu, uint16_t size)
{
	if (pmtu->probe || size <= PMTU_FLOOR)
		return;
	pmtu->is_verifying = true;
	try_size(pmtu, size);
}

void pmtu_raise(struct pmtu *pmtu, uint16_t ceiling)
{
	if (pmtu->probe || pmtu_size(pmtu, ceiling) == ceiling)
		return;
	pmtu->high = ceiling;
	try_size(pmtu, ceiling);
}

void pmtu_probe_passed(struct pmtu *pmtu, uint16_t ceiling)
{
	if (pmtu->is_verifying) {
		pmtu_stop(pmtu);
	} else if (pmtu->probe >= ceiling) {
		pmtu->limit = 0;
		pmtu_stop(pmtu);
	} else {
		pmtu->limit = pmtu->probe;
		narrow_down(pmtu);
	}
}

void pmtu_probe_lost(struct pmtu *pmtu)
{
	if (++pmtu->losses < (pmtu->is_verifying ? LOSSES_WHEN_VERIFYING : LOSSES_WHEN_SEARCHING))
		return;
	if (pmtu->is_verifying)
		pmtu->limit = PMTU_FLOOR;
	pmtu->is_verifying = false;
	pmtu->high = (uint16_t)(pmtu->probe - 1);
	narrow_down(pmtu);
}
