#include "tools/udperf/control/message.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "tools/udperf/support/util.h"

struct header {
	uint8_t magic[4];
	uint8_t version;
	uint8_t type;
	uint16_t reserved;
	uint32_t body_length_be;
};

_Static_assert(sizeof(struct header) == CONTROL_HEADER_BYTES, "the header has no padding");

static const struct header blank = { { 'U', 'D', 'P', 'F' }, CONTROL_VERSION, 0, 0, 0 };

static bool check_header(const struct header *header, struct udg_error *error)
{
	if (memcmp(header->magic, blank.magic, sizeof(blank.magic)) != 0)
		return fail(error, "it is not udperf; both ends must run udperf");
	if (header->version != CONTROL_VERSION)
		return fail(error,
			    "it speaks control version %u and this udperf speaks %u; use the "
			    "same release at both ends",
			    header->version, CONTROL_VERSION);
	if (header->type < CONTROL_ERROR || header->type >= CONTROL_TYPE_END)
		return fail(error, "it sent a message of unknown type %u", header->type);
	if (ntohl(header->body_length_be) > CONTROL_BODY_MAX)
		return fail(error, "it sent a message of more than %u bytes", CONTROL_BODY_MAX);
	return true;
}

static bool parse_body(const uint8_t *bytes, size_t length, json_t **body, struct udg_error *error)
{
	*body = length ? json_loadb((const char *)bytes, length, 0, NULL) : NULL;
	if (length == 0 || json_is_object(*body))
		return true;
	json_decref(*body);
	*body = NULL;
	return fail(error, "it sent a message that is not a JSON object");
}

ssize_t control_parse(const uint8_t *bytes, size_t length, struct control_message *message,
		      struct udg_error *error)
{
	struct header header = blank;

	if (length == 0)
		return 0;
	/* What has not come yet is taken to be good, so a stranger is known by its first byte. */
	header.type = CONTROL_ERROR;
	memcpy(&header, bytes, smaller(length, sizeof(header)));
	if (!check_header(&header, error))
		return -1;

	const size_t body_length = ntohl(header.body_length_be);

	if (length < sizeof(header) + body_length)
		return 0;
	if (!parse_body(bytes + sizeof(header), body_length, &message->body, error))
		return -1;
	message->type = (enum control_type)header.type;
	return (ssize_t)(sizeof(header) + body_length);
}

uint8_t *control_encode(enum control_type type, const json_t *body, size_t *length)
{
	const size_t flags = JSON_COMPACT | JSON_REAL_PRECISION(12);
	const size_t body_length = body ? json_dumpb(body, NULL, 0, flags) : 0;
	struct header header = blank;

	*length = sizeof(header) + body_length;
	uint8_t *bytes = body_length <= CONTROL_BODY_MAX ? malloc(*length) : NULL;

	if (!bytes)
		return NULL;
	header.type = (uint8_t)type;
	header.body_length_be = htonl((uint32_t)body_length);
	memcpy(bytes, &header, sizeof(header));
	if (body)
		json_dumpb(body, (char *)bytes + sizeof(header), body_length, flags);
	return bytes;
}
