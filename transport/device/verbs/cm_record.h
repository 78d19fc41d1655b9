/*
 * What two endpoints tell each other in the private data of a resolution, in network byte order:
 *
 *     0       2         3       4       8     10
 *     | magic | version | flags | Q_Key | MTU |      flags: bit 0 is set by a raw endpoint
 *
 * The first four bytes keep their meaning in every version. Whatever follows the record is ignored.
 */
#ifndef UDGRAM_DEVICE_VERBS_CM_RECORD_H
#define UDGRAM_DEVICE_VERBS_CM_RECORD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CM_RECORD_SIZE 10u

struct cm_record {
	uint8_t version;
	bool is_raw;
	uint32_t qkey; /* the CM can announce only its own */
	uint32_t mtu;  /* zero if unknown */
};

void cm_record_write(const struct cm_record *record, uint8_t bytes[CM_RECORD_SIZE]);

/*
 * Takes any bytes, or NULL. Returns false if they are not a record; *record then describes a
 * foreign program, which is raw and tells nothing of itself.
 */
bool cm_record_parse(const void *bytes, size_t length, struct cm_record *record);

/* Whether each side could read the other's packets. */
bool cm_record_agrees(const struct cm_record *ours, const struct cm_record *theirs);

#endif
