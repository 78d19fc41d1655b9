#include "transport/device/verbs/cm_record.h"

#include <endian.h>
#include <string.h>

#include "transport/device/device.h"
#include "transport/wire/wire.h"

#define FLAG_RAW 0x01u

struct __attribute__((packed)) layout {
	uint16_t magic;
	uint8_t version;
	uint8_t flags;
	uint32_t qkey;
	uint16_t mtu;
};

_Static_assert(sizeof(struct layout) == CM_RECORD_SIZE, "the record has no padding");

void cm_record_write(const struct cm_record *record, uint8_t bytes[CM_RECORD_SIZE])
{
	const struct layout layout = { .magic = htobe16(WIRE_MAGIC),
				       .version = record->version,
				       .flags = record->is_raw ? FLAG_RAW : 0,
				       .qkey = htobe32(record->qkey),
				       .mtu = htobe16((uint16_t)record->mtu) };

	memcpy(bytes, &layout, sizeof(layout));
}

bool cm_record_parse(const void *bytes, size_t length, struct cm_record *record)
{
	struct layout layout;
	uint32_t mtu;

	*record = (struct cm_record){ .is_raw = true };
	if (!bytes || length < sizeof(layout))
		return false;
	memcpy(&layout, bytes, sizeof(layout));
	if (be16toh(layout.magic) != WIRE_MAGIC)
		return false;
	record->version = layout.version;
	record->is_raw = layout.flags & FLAG_RAW;
	if (record->version != WIRE_VERSION)
		return true;
	mtu = be16toh(layout.mtu);
	record->qkey = be32toh(layout.qkey);
	record->mtu = mtu >= DEVICE_MTU_MIN && mtu <= DEVICE_MTU_MAX ? mtu : 0;
	return true;
}

bool cm_record_agrees(const struct cm_record *ours, const struct cm_record *theirs)
{
	return ours->is_raw == theirs->is_raw && (ours->is_raw || ours->version == theirs->version);
}
