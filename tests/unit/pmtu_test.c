#include "watchdog/pmtu.h"

#include "tests/support/test.h"

/* Answers each probe as a path of that MTU would, and returns how many were sent. */
static uint32_t search(struct pmtu *pmtu, uint16_t ceiling, uint16_t truth)
{
	uint32_t probes = 0;

	for (; pmtu->probe; probes++) {
		const uint16_t before = pmtu_size(pmtu, ceiling);

		CHECK_LE(pmtu->probe, ceiling);
		if (pmtu->probe <= truth)
			pmtu_probe_passed(pmtu, ceiling);
		else
			pmtu_probe_lost(pmtu);
		CHECK(pmtu_size(pmtu, ceiling) == before || pmtu_size(pmtu, ceiling) <= truth);
	}
	return probes;
}

TEST(every_path_mtu_is_found_to_within_four_bytes)
{
	for (uint16_t truth = PMTU_FLOOR; truth < 4096; truth++) {
		struct pmtu pmtu = { 0 };

		pmtu_verify(&pmtu, 4096);
		CHECK_LE(search(&pmtu, 4096, truth), 40);
		CHECK_LE(pmtu_size(&pmtu, 4096), truth);
		CHECK_GE(pmtu_size(&pmtu, 4096) + 4, truth);
	}
}

TEST(a_size_in_use_survives_five_lost_probes)
{
	struct pmtu pmtu = { 0 };

	pmtu_verify(&pmtu, 1400);
	for (int i = 0; i < 5; i++)
		pmtu_probe_lost(&pmtu);
	pmtu_probe_passed(&pmtu, 1472);
	CHECK_EQ(pmtu_size(&pmtu, 1472), 1472);
	CHECK_EQ(pmtu.probe, 0);
}

TEST(a_path_that_has_widened_gets_its_ceiling_back_with_one_probe)
{
	struct pmtu pmtu = { 0 };

	pmtu_verify(&pmtu, 1472);
	search(&pmtu, 1472, 1252);
	pmtu_raise(&pmtu, 1472);
	search(&pmtu, 1472, 1252);
	CHECK_LE(pmtu_size(&pmtu, 1472), 1252);
	CHECK_GE(pmtu_size(&pmtu, 1472), 1248);
	pmtu_raise(&pmtu, 1472);
	CHECK_EQ(search(&pmtu, 1472, 1472), 1);
	CHECK_EQ(pmtu_size(&pmtu, 1472), 1472);
}
