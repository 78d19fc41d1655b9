/* The private data of a resolution, which any program on the fabric can send. */
#include "tests/fuzz/fuzz.h"
#include "transport/device/device.h"
#include "transport/device/verbs/cm_record.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t bytes[CM_RECORD_SIZE];
	struct cm_record record;
	struct cm_record again;

	if (!cm_record_parse(data, size, &record)) {
		EXPECT(record.is_raw && record.qkey == 0 && record.mtu == 0);
		return 0;
	}
	EXPECT(record.mtu == 0 || (record.mtu >= DEVICE_MTU_MIN && record.mtu <= DEVICE_MTU_MAX));
	cm_record_write(&record, bytes);
	EXPECT(cm_record_parse(bytes, sizeof(bytes), &again));
	EXPECT(cm_record_agrees(&record, &again));
	EXPECT(again.qkey == record.qkey && again.mtu == record.mtu);
	return 0;
}
