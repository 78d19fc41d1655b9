#include "transport/device/fault/spec.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "transport/support/clock.h"
#include "transport/support/error.h"

#define BLANKS " \t\r\n"
#define QUOTED_MAX 24u
#define FRACTION_SCALE UINT64_C(1000000000)

#define FORMS                                                                                      \
	"KIND@START[+LENGTH][/PERIOD] (stall, cqe-hold, wedge, event-lost, send-error, "           \
	"qp-error, cq-error, port-down, gid-change, device-fatal, firmware-hang), drop=P%, "       \
	"dup=P%, reorder=P%, "                                                                     \
	"delay=T or reg-limit=BYTES, each with an optional :rail=N, such as "                      \
	"stall@500ms/1s,drop=1%"

struct unit {
	const char *name; /* NULL ends a list */
	uint64_t scale;
};

struct quantity {
	const struct unit *units;
	uint64_t max;
	const char *expected;
};

static const struct unit time_units[] = {
	{ "", NS_PER_S },
	{ "ns", 1 },
	{ "us", NS_PER_US },
	{ "\xc2\xb5s", NS_PER_US },
	{ "ms", NS_PER_MS },
	{ "s", NS_PER_S },
	{ "sec", NS_PER_S },
	{ "m", 60 * NS_PER_S },
	{ "min", 60 * NS_PER_S },
	{ "h", 3600 * NS_PER_S },
	{ NULL, 0 },
};

static const struct unit size_units[] = {
	{ "", 1 },	   { "b", 1 },	       { "k", KIB },	    { "kb", KIB },
	{ "kib", KIB },	   { "m", MIB },       { "mb", MIB },	    { "mib", MIB },
	{ "g", KIB *MIB }, { "gb", KIB *MIB }, { "gib", KIB *MIB }, { NULL, 0 },
};

static const struct unit chance_units[] = { { "%", FAULT_CERTAIN / 100 }, { NULL, 0 } };

static const struct quantity a_time = { time_units, NS_PER_S * 3600 * 24,
					"expected a time of up to 24h, such as 250ms, 1.5s or 3" };
static const struct quantity a_delay = { time_units, 10 * NS_PER_S,
					 "expected a delay of up to 10s, such as 200us or 5ms" };
static const struct quantity a_chance = { chance_units, FAULT_CERTAIN,
					  "expected a percentage from 0% to 100%, such as 0.5%" };
static const struct quantity a_size = {
	size_units, UINT64_C(1) << 50,
	"expected a size of up to 1048576G, such as 4096, 64k or 8MiB"
};

static const char *const kind_names[FAULT_KIND_COUNT] = {
	[FAULT_STALL] = "stall",
	[FAULT_CQE_HOLD] = "cqe-hold",
	[FAULT_WEDGE] = "wedge",
	[FAULT_EVENT_LOST] = "event-lost",
	[FAULT_SEND_ERROR] = "send-error",
	[FAULT_QP_ERROR] = "qp-error",
	[FAULT_CQ_ERROR] = "cq-error",
	[FAULT_PORT_DOWN] = "port-down",
	[FAULT_GID_CHANGE] = "gid-change",
	[FAULT_DEVICE_FATAL] = "device-fatal",
	[FAULT_FIRMWARE_HANG] = "firmware-hang",
};

static const struct {
	const char *name;
	const struct quantity *quantity;
} settings[FAULT_SETTING_COUNT] = {
	[FAULT_DROP] = { "drop", &a_chance },	      [FAULT_DUP] = { "dup", &a_chance },
	[FAULT_REORDER] = { "reorder", &a_chance },   [FAULT_DELAY] = { "delay", &a_delay },
	[FAULT_REG_LIMIT] = { "reg-limit", &a_size },
};

struct parser {
	const char *text;
	const char *at;
	struct udg_error *error;
	uint32_t rail;
	uint32_t rules_seen; /* for any rail */
};

const char *fault_kind_name(enum fault_kind kind)
{
	return kind_names[kind];
}

static int refuse(const struct parser *parser, const char *where, const char *problem)
{
	const size_t position = (size_t)(where - parser->text) + 1;
	size_t quoted = MIN(strcspn(where + (*where == ','), ",") + (*where == ','), QUOTED_MAX);

	if (*where == '\0')
		return error_set(parser->error, -EINVAL,
				 "bad fault spec at position %zu (the end): %s; use %s", position,
				 problem, FORMS);
	while (quoted > 0 && (where[quoted] & 0xc0) == 0x80) /* not half a UTF-8 character */
		quoted--;
	return error_set(parser->error, -EINVAL,
			 "bad fault spec at position %zu (\"%.*s\"): %s; use %s", position,
			 (int)quoted, where, problem, FORMS);
}

static const char *skip_blanks(struct parser *parser)
{
	parser->at += strspn(parser->at, BLANKS);
	return parser->at;
}

static bool take(struct parser *parser, char symbol)
{
	if (*skip_blanks(parser) != symbol)
		return false;
	parser->at++;
	return true;
}

/* Not strncasecmp(), whose answer depends on the application's locale. */
static bool take_word(struct parser *parser, const char *word)
{
	const size_t length = strcspn(skip_blanks(parser), "@=+/,:" BLANKS);

	if (length != strlen(word))
		return false;
	for (size_t i = 0; i < length; i++) {
		const char letter = parser->at[i];

		if ((letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter) != word[i])
			return false;
	}
	parser->at += length;
	return true;
}

static bool at_digit(const struct parser *parser)
{
	return *parser->at >= '0' && *parser->at <= '9';
}

/* `whole` stops growing once it is past `max`; `fraction` is in units of 1 / FRACTION_SCALE. */
static bool take_number(struct parser *parser, uint64_t max, uint64_t *whole, uint64_t *fraction)
{
	bool found = at_digit(parser);

	for (*whole = 0; at_digit(parser); parser->at++)
		if (*whole <= max)
			*whole = *whole * 10 + (uint64_t)(*parser->at - '0');
	*fraction = 0;
	if (*parser->at != '.')
		return found;
	parser->at++;
	for (uint64_t place = FRACTION_SCALE / 10; at_digit(parser); parser->at++, place /= 10) {
		*fraction += place * (uint64_t)(*parser->at - '0');
		found = true;
	}
	return found;
}

static int parse_quantity(struct parser *parser, const struct quantity *quantity, uint64_t *value)
{
	const char *start = skip_blanks(parser);
	const struct unit *unit = quantity->units;
	uint64_t whole;
	uint64_t fraction;

	if (!take_number(parser, quantity->max, &whole, &fraction))
		return refuse(parser, start, quantity->expected);
	while (unit->name && !take_word(parser, unit->name))
		unit++;
	if (!unit->name && whole == 0 && fraction == 0) {
		*value = 0; /* which needs no unit */
		return 0;
	}
	if (!unit->name || whole > quantity->max / unit->scale)
		return refuse(parser, start, quantity->expected);
	*value = whole * unit->scale + fraction * (unit->scale / FRACTION_SCALE) +
		 fraction * (unit->scale % FRACTION_SCALE) / FRACTION_SCALE;
	return *value > quantity->max ? refuse(parser, start, quantity->expected) : 0;
}

static int parse_rule(struct parser *parser, struct fault_rule *rule)
{
	const char *start;

	if (!take(parser, '@'))
		return refuse(parser, parser->at, "expected '@' and a start time");
	if (parse_quantity(parser, &a_time, &rule->start_ns) < 0)
		return -EINVAL;
	if (take(parser, '+')) {
		start = skip_blanks(parser);
		if (parse_quantity(parser, &a_time, &rule->length_ns) < 0)
			return -EINVAL;
		if (rule->length_ns == 0)
			return refuse(parser, start, "the length must be more than zero");
	}
	if (take(parser, '/')) {
		start = skip_blanks(parser);
		if (parse_quantity(parser, &a_time, &rule->period_ns) < 0)
			return -EINVAL;
		if (rule->period_ns < NS_PER_MS)
			return refuse(parser, start, "the period must be at least 1ms");
		if (rule->period_ns <= rule->length_ns)
			return refuse(parser, start, "the period must be longer than the length");
	}
	return 0;
}

/* Returns 1 if the fault before it hits the parser's rail, zero if not, or -EINVAL. */
static int parse_rail(struct parser *parser, struct fault_spec *spec)
{
	const char *start = skip_blanks(parser);
	uint32_t rail = 0;

	if (!take(parser, ':'))
		return 1;
	if (!take_word(parser, "rail") || !take(parser, '='))
		return refuse(parser, start, "expected :rail=N");
	start = skip_blanks(parser);
	for (; at_digit(parser) && rail < FAULT_RAILS_MAX; parser->at++)
		rail = rail * 10 + (uint32_t)(*parser->at - '0');
	if (parser->at == start || rail >= FAULT_RAILS_MAX)
		return refuse(parser, start, "expected a rail's number, from 0 to 11");
	spec->rails_needed = MAX(spec->rails_needed, rail + 1);
	return rail == parser->rail;
}

static int parse_item(struct parser *parser, struct fault_spec *spec)
{
	const char *start = skip_blanks(parser);
	int hits;

	for (enum fault_kind kind = 0; kind < FAULT_KIND_COUNT; kind++) {
		struct fault_rule rule = { .kind = kind };

		if (!take_word(parser, kind_names[kind]))
			continue;
		if (parser->rules_seen++ == FAULT_RULES_MAX)
			return refuse(parser, start, "the limit is 32 faults with a start time");
		if (parse_rule(parser, &rule) < 0 || (hits = parse_rail(parser, spec)) < 0)
			return -EINVAL;
		if (hits)
			spec->rules[spec->rule_count++] = rule;
		return 0;
	}
	for (enum fault_setting setting = 0; setting < FAULT_SETTING_COUNT; setting++) {
		uint64_t value;

		if (!take_word(parser, settings[setting].name))
			continue;
		if (!take(parser, '='))
			return refuse(parser, parser->at, "expected '=' and a value");
		if (parse_quantity(parser, settings[setting].quantity, &value) < 0 ||
		    (hits = parse_rail(parser, spec)) < 0)
			return -EINVAL;
		if (hits) {
			spec->given |= FAULT_BIT(setting);
			spec->values[setting] = value;
		}
		return 0;
	}
	return refuse(parser, start,
		      *start == '\0' || *start == ',' ? "expected a fault"
						      : "unknown kind of fault");
}

int fault_spec_parse(const char *text, uint32_t rail, struct fault_spec *spec,
		     struct udg_error *error)
{
	struct parser parser = { .text = text, .at = text, .error = error, .rail = rail };

	*spec = (struct fault_spec){ 0 };
	if (!text)
		return error_set(error, -EINVAL, "the fault spec is NULL; use %s", FORMS);
	if (strnlen(text, FAULT_SPEC_LENGTH_MAX + 1) > FAULT_SPEC_LENGTH_MAX)
		return error_set(
			error, -EINVAL,
			"bad fault spec at position %u: the limit is %u characters; use %s",
			FAULT_SPEC_LENGTH_MAX + 1, FAULT_SPEC_LENGTH_MAX, FORMS);
	if (*skip_blanks(&parser) == '\0')
		return 0;
	do {
		if (parse_item(&parser, spec) < 0)
			return -EINVAL;
	} while (take(&parser, ','));
	return *parser.at == '\0' ? 0 : refuse(&parser, parser.at, "expected a comma or the end");
}

int udg_fault_check(const char *spec, struct udg_error *error)
{
	struct fault_spec parsed;

	return fault_spec_parse(spec, 0, &parsed, error);
}
