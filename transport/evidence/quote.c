#include "transport/evidence/quote.h"

/* The length of the UTF-8 sequence at `bytes`, or zero if it is not a valid one. */
static int sequence_length(const unsigned char *bytes)
{
	static const uint32_t smallest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	int length;
	uint32_t code;

	if (bytes[0] < 0x80)
		return 1;
	if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
		return 0;
	length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
	code = bytes[0] & (0x7fu >> length);
	for (int i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3fu);
	}
	if (code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	return length;
}

void quote(struct text *text, const char *string, enum quote_style style)
{
	text_printf(text, "\"");
	while (*string) {
		const unsigned char byte = (unsigned char)*string;
		const int length = sequence_length((const unsigned char *)string);

		if (byte == '"' || byte == '\\')
			text_printf(text, "\\%c", byte);
		else if (byte == '\n')
			text_printf(text, "\\n");
		else if (byte < ' ' && style == QUOTE_JSON)
			text_printf(text, "\\u%04x", byte);
		else if (byte < ' ' || length == 0)
			text_printf(text, "?");
		else
			text_printf(text, "%.*s", length, string);
		string += MAX(length, 1);
	}
	text_printf(text, "\"");
}
