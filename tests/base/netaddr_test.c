#include "transport/support/netaddr.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>

#include "tests/support/test.h"
#include "transport/support/util.h"

/* A resolver of our own, so that no query leaves: it knows one host, with IPv6 listed first. */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
		struct addrinfo **pai)
{
	static struct sockaddr_in v4 = { .sin_family = AF_INET };
	static struct sockaddr_in6 v6 = { .sin6_family = AF_INET6,
					  .sin6_addr = IN6ADDR_LOOPBACK_INIT };
	static struct addrinfo answers[] = {
		{ .ai_family = AF_INET6, .ai_addrlen = sizeof(v6), .ai_addr = (void *)&v6 },
		{ .ai_family = AF_INET, .ai_addrlen = sizeof(v4), .ai_addr = (void *)&v4 },
	};

	(void)service;
	v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	answers[0].ai_next = req->ai_family == AF_INET6 ? NULL : &answers[1];
	*pai = answers;
	return strcmp(name, "node-1") == 0 ? 0 : EAI_NONAME;
}

void freeaddrinfo(struct addrinfo *ai)
{
	(void)ai;
}

static union netaddr literal(const char *text)
{
	union netaddr address;
	struct host_port name;

	CHECK_EQ(host_port_parse(text, &name, NULL), 0);
	CHECK(netaddr_from_literal(&name, &address));
	return address;
}

TEST(every_documented_form_of_address_parses)
{
	static const struct {
		const char *text;
		const char *host;
		uint16_t port;
	} forms[] = {
		{ "node-1.example:7000", "node-1.example", 7000 },
		{ "node_1", "node_1", 0 },
		{ ":65535", "", 65535 },
		{ "", "", 0 },
		{ "[::1]:1", "::1", 1 },
		{ "[::1]", "::1", 0 },
		{ "2001:db8::7000", "2001:db8::7000", 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		struct host_port name;

		CHECK_EQ(host_port_parse(forms[i].text, &name, NULL), 0);
		CHECK(strcmp(name.host, forms[i].host) == 0);
		CHECK_EQ(name.port, forms[i].port);
	}
}

TEST(a_bad_address_is_refused_with_its_cause)
{
	static const char *const cases[][2] = {
		{ "host:65536", "bad port" },
		{ "host:", "bad port" },
		{ "host:-1", "bad port" },
		{ "host:4294967297", "bad port" },
		{ "[::1", "bracket" },
		{ "[::1]7000", "bracket" },
		{ "[host]:1", "not an IPv6 address" },
		{ "a:b:c", "not an IPv6 address" },
		{ "fe80::1%no-such-link", "interface that does not exist" },
		{ "192.0.2.256:1", "not an IPv4 address" },
		{ "7000", ":port for a port alone" },
		{ "two words:1", "not a host name" },
		{ "a..b", "not a host name" },
		{ NULL, "NULL" },
	};
	char too_long[HOST_NAME_LIMIT + 2] = "";
	struct udg_error error;
	struct host_port name;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CHECK_EQ(host_port_parse(cases[i][0], &name, &error), -EINVAL);
		CHECK_CONTAINS(error.message, cases[i][1]);
	}
	memset(too_long, 'a', HOST_NAME_LIMIT + 1);
	CHECK_EQ(host_port_parse(too_long, &name, &error), -EINVAL);
	CHECK_CONTAINS(error.message, "the limit is 255");
	CHECK_EQ(host_port_parse(too_long + 1, &name, &error), 0);
}

TEST(an_address_prints_as_it_parses)
{
	static const char *const cases[][2] = {
		{ "192.0.2.1:7000", "192.0.2.1:7000" },
		{ "[2001:DB8:0::1]:7", "[2001:db8::1]:7" },
		{ "[::ffff:192.0.2.1]:7", "192.0.2.1:7" },
		{ "[fe80::1%lo]:7", "[fe80::1%lo]:7" },
		{ "[fe80::1%999999]:7", "[fe80::1%999999]:7" },
	};
	const union netaddr none = { .v6 = { 0 } };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const union netaddr address = literal(cases[i][0]);
		union netaddr copy;
		uint8_t bytes[16];

		CHECK(strcmp(netaddr_text(&address).text, cases[i][1]) == 0);
		netaddr_to_bytes(&address, bytes);
		copy = netaddr_from_bytes(bytes, 9);
		CHECK(netaddr_same_host(&address, &copy));
		CHECK_EQ(netaddr_port(&copy), 9);
	}
	CHECK_EQ(strlen(netaddr_text(&none).text) + strlen(netaddr_host_text(&none).text), 0);
}

TEST(addresses_are_classified_in_both_families)
{
	const union netaddr addresses[] = {
		literal("0.0.0.0"),   literal("::"),	    literal("127.9.9.9"),
		literal("::1"),	      literal("239.1.1.1"), literal("ff02::1"),
		literal("fe80::1%1"), literal("fe80::1%2"),
	};

	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
		CHECK_EQ(netaddr_is_wildcard(&addresses[i]), i / 2 == 0);
		CHECK_EQ(netaddr_is_loopback(&addresses[i]), i / 2 == 1);
		CHECK_EQ(netaddr_is_multicast(&addresses[i]), i / 2 == 2);
		for (size_t j = 0; j < ARRAY_SIZE(addresses); j++)
			CHECK_EQ(netaddr_same_host(&addresses[i], &addresses[j]), i == j);
	}
}

TEST(a_lookup_prefers_ipv4_and_names_what_it_cannot_find)
{
	const struct host_port known = { "node-1", 7 };
	union netaddr address;
	struct udg_error error;

	CHECK_EQ(netaddr_lookup(&known, AF_UNSPEC, &address, &error), 0);
	CHECK_CONTAINS(netaddr_text(&address).text, "127.0.0.1:7");
	CHECK_EQ(netaddr_lookup(&known, AF_INET6, &address, &error), 0);
	CHECK_CONTAINS(netaddr_text(&address).text, "[::1]:7");
	CHECK_EQ(netaddr_lookup(&(struct host_port){ "node-2", 7 }, AF_UNSPEC, &address, &error),
		 -EHOSTUNREACH);
	CHECK_CONTAINS(error.message, "cannot resolve the host \"node-2\"");
	CHECK_EQ(netaddr_lookup(&(struct host_port){ "::1", 7 }, AF_INET, &address, &error),
		 -EAFNOSUPPORT);
	CHECK_EQ(netaddr_lookup(&(struct host_port){ "", 7 }, AF_INET, &address, &error), -EINVAL);
}
