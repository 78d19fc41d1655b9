/* Fault specs, as --fault and UDGRAM_FAULT give them. */
#include "tests/fuzz/fuzz.h"
#include "transport/device/fault/fault.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const uint64_t now_ns = NS_PER_S;
	char *spec = strndup((const char *)data, size);
	struct udg_error error = { "" };
	struct fault_plan *plan;
	int checked;

	EXPECT(spec);
	checked = udg_fault_check(spec, &error);
	EXPECT(checked == 0 || is_one_line(&error));
	EXPECT(fault_plan_create(spec, 1, (struct clock){ &now_ns }, &plan, &error) == checked);
	if (checked == 0) {
		/* A plan has only so much room, so the same again may be refused. */
		EXPECT(fault_plan_add(plan, spec, &error) == 0 || is_one_line(&error));
		fault_plan_put(plan);
	}
	free(spec);
	return 0;
}
