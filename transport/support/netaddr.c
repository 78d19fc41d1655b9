#include "transport/support/netaddr.h"

#include <arpa/inet.h>
#include <errno.h>
#include <net/if.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "transport/support/error.h"
#include "transport/support/text.h"

#define DIGITS "0123456789"
#define NAME_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-_"
#define FORMS "write host:port, or [address]:port for IPv6"
#define MAPPED_PREFIX_LENGTH 12

static const uint8_t mapped_prefix[MAPPED_PREFIX_LENGTH] = { [10] = 0xff, [11] = 0xff };

static bool is_made_of(const char *text, const char *characters)
{
	return *text && text[strspn(text, characters)] == '\0';
}

static bool parse_number(const char *text, uint32_t max, uint32_t *number)
{
	unsigned long long value;

	if (!is_made_of(text, DIGITS))
		return false;
	value = strtoull(text, NULL, 10);
	*number = (uint32_t)value;
	return value <= max;
}

/* Returns -EINVAL if it is no IPv6 address, and -ENODEV if its zone is no interface. */
static int parse_ipv6(const char *host, uint16_t port, union netaddr *address)
{
	const char *zone = strchrnul(host, '%');
	char bare[INET6_ADDRSTRLEN] = "";
	uint32_t scope_id = 0;
	uint8_t bytes[16];

	if ((size_t)(zone - host) >= sizeof(bare))
		return -EINVAL;
	memcpy(bare, host, (size_t)(zone - host));
	if (inet_pton(AF_INET6, bare, bytes) != 1)
		return -EINVAL;
	if (*zone && !parse_number(zone + 1, UINT32_MAX, &scope_id)) {
		scope_id = if_nametoindex(zone + 1);
		if (scope_id == 0)
			return -ENODEV;
	}
	*address = netaddr_from_bytes(bytes, port);
	if (address->any.sa_family == AF_INET6)
		address->v6.sin6_scope_id = scope_id;
	return 0;
}

static int check_ipv6(const char *text, const char *host, struct udg_error *error)
{
	union netaddr address;
	const int result = parse_ipv6(host, 0, &address);

	if (result == -ENODEV)
		return error_set(error, -EINVAL,
				 "\"%s\" names an interface that does not exist: see `ip link`",
				 text);
	if (result < 0)
		return error_set(error, -EINVAL, "\"%s\" is not an IPv6 address: " FORMS, text);
	return 0;
}

/* Refuses what no resolver could answer, so that a typing mistake costs no lookup. */
static int check_host(const char *text, const char *host, struct udg_error *error)
{
	struct in_addr v4;

	if (is_made_of(host, DIGITS))
		return error_set(error, -EINVAL,
				 "\"%s\" is not a host: write host:port, or :port for a port alone",
				 text);
	if (is_made_of(host, DIGITS ".") && inet_pton(AF_INET, host, &v4) != 1)
		return error_set(error, -EINVAL,
				 "\"%s\" is not an IPv4 address: write four numbers from 0 to 255",
				 text);
	if (*host && (!is_made_of(host, NAME_CHARACTERS) || *host == '.' || strstr(host, "..")))
		return error_set(error, -EINVAL, "\"%s\" is not a host name or address: " FORMS,
				 text);
	return 0;
}

int host_port_parse(const char *text, struct host_port *name, struct udg_error *error)
{
	const char *host = text;
	const char *host_end;
	const char *rest; /* "" or ":port" */
	bool ipv6 = true;
	uint32_t port = 0;

	*name = (struct host_port){ 0 };
	if (!text)
		return error_set(error, -EINVAL, "the address is NULL: " FORMS);
	if (*text == '[') {
		host++;
		host_end = strchr(host, ']');
		if (!host_end || (host_end[1] && host_end[1] != ':'))
			return error_set(error, -EINVAL,
					 "\"%.80s\" has a misplaced bracket: " FORMS, text);
		rest = host_end + 1;
	} else {
		ipv6 = strchr(text, ':') != strrchr(text, ':');
		host_end = strchrnul(text, ipv6 ? '\0' : ':');
		rest = host_end;
	}
	if (host_end - host > HOST_NAME_LIMIT)
		return error_set(error, -EINVAL,
				 "the host \"%.40s...\" is too long: the limit is %d characters",
				 host, HOST_NAME_LIMIT);
	if (*rest && !parse_number(rest + 1, UINT16_MAX, &port))
		return error_set(error, -EINVAL,
				 "\"%.300s\" has a bad port: use a number from 0 to 65535", text);
	memcpy(name->host, host, (size_t)(host_end - host));
	name->port = (uint16_t)port;
	return ipv6 ? check_ipv6(text, name->host, error) : check_host(text, name->host, error);
}

bool netaddr_from_literal(const struct host_port *name, union netaddr *address)
{
	uint8_t bytes[16];

	if (inet_pton(AF_INET, name->host, bytes + MAPPED_PREFIX_LENGTH) != 1)
		return parse_ipv6(name->host, name->port, address) == 0;
	memcpy(bytes, mapped_prefix, MAPPED_PREFIX_LENGTH);
	*address = netaddr_from_bytes(bytes, name->port);
	return true;
}

/* Adds the next answer of that family that is new, and returns where to go on from. */
static const struct addrinfo *take_answer(const struct addrinfo *answer, int family, uint16_t port,
					  struct netaddr_list *list)
{
	for (; answer && list->count < NETADDR_LIST_MAX; answer = answer->ai_next) {
		union netaddr *address = &list->addresses[list->count];
		bool is_new = answer->ai_family == family;

		memset(address, 0, sizeof(*address));
		memcpy(address, answer->ai_addr, MIN(answer->ai_addrlen, sizeof(*address)));
		for (uint32_t i = 0; i < list->count; i++)
			is_new &= !netaddr_same_host(&list->addresses[i], address);
		if (is_new) {
			netaddr_set_port(address, port);
			list->count++;
			return answer->ai_next;
		}
	}
	return NULL;
}

static int ask_resolver(const struct host_port *name, int family, struct netaddr_list *list,
			struct udg_error *error)
{
	const struct addrinfo hints = { .ai_family = family, .ai_socktype = SOCK_DGRAM };
	struct addrinfo *answers;
	const int result = getaddrinfo(name->host, NULL, &hints, &answers);

	if (result == EAI_MEMORY)
		return error_set(error, -ENOMEM, "out of memory while looking up \"%s\"",
				 name->host);
	if (result != 0)
		return error_set(error, -EHOSTUNREACH,
				 "cannot resolve the host \"%s\": %s. Check the name, or give an "
				 "IP address",
				 name->host,
				 result == EAI_SYSTEM ? error_text(errno) : gai_strerror(result));
	list->count = 0;
	for (const struct addrinfo *v4 = answers, *v6 = answers; v4 || v6;) {
		v4 = take_answer(v4, AF_INET, name->port, list);
		v6 = take_answer(v6, AF_INET6, name->port, list);
	}
	freeaddrinfo(answers);
	return 0;
}

int netaddr_lookup_all(const struct host_port *name, int family, struct netaddr_list *list,
		       struct udg_error *error)
{
	union netaddr *address = &list->addresses[0];

	list->count = 1;
	if (!name->host[0])
		return error_set(error, -EINVAL, "the address has no host: " FORMS);
	if (!netaddr_from_literal(name, address))
		return ask_resolver(name, family, list, error);
	if (family != AF_UNSPEC && family != address->any.sa_family)
		return error_set(error, -EAFNOSUPPORT,
				 "%s is not an IPv%d address, as this endpoint's is: bind to an "
				 "address of the same family",
				 name->host, family == AF_INET ? 4 : 6);
	return 0;
}

int netaddr_lookup(const struct host_port *name, int family, union netaddr *address,
		   struct udg_error *error)
{
	struct netaddr_list list;
	const int result = netaddr_lookup_all(name, family, &list, error);

	if (result == 0)
		*address = list.addresses[0];
	return result;
}

void netaddr_to_bytes(const union netaddr *address, uint8_t bytes[16])
{
	if (address->any.sa_family == AF_INET) {
		memcpy(bytes, mapped_prefix, MAPPED_PREFIX_LENGTH);
		memcpy(bytes + MAPPED_PREFIX_LENGTH, &address->v4.sin_addr, sizeof(struct in_addr));
	} else if (address->any.sa_family == AF_INET6) {
		memcpy(bytes, &address->v6.sin6_addr, sizeof(struct in6_addr));
	} else {
		memset(bytes, 0, sizeof(struct in6_addr));
	}
}

union netaddr netaddr_from_bytes(const uint8_t bytes[16], uint16_t port)
{
	union netaddr address = { .v6 = { 0 } };

	if (memcmp(bytes, mapped_prefix, MAPPED_PREFIX_LENGTH) == 0) {
		address.v4.sin_family = AF_INET;
		memcpy(&address.v4.sin_addr, bytes + MAPPED_PREFIX_LENGTH, sizeof(struct in_addr));
	} else {
		address.v6.sin6_family = AF_INET6;
		memcpy(&address.v6.sin6_addr, bytes, sizeof(struct in6_addr));
	}
	netaddr_set_port(&address, port);
	return address;
}

socklen_t netaddr_length(const union netaddr *address)
{
	return address->any.sa_family == AF_INET6 ? sizeof(address->v6) : sizeof(address->v4);
}

uint16_t netaddr_port(const union netaddr *address)
{
	return ntohs(address->any.sa_family == AF_INET6 ? address->v6.sin6_port
							: address->v4.sin_port);
}

void netaddr_set_port(union netaddr *address, uint16_t port)
{
	if (address->any.sa_family == AF_INET6)
		address->v6.sin6_port = htons(port);
	else
		address->v4.sin_port = htons(port);
}

/* An address that names no zone matches the same address in any zone. */
bool netaddr_same_host(const union netaddr *a, const union netaddr *b)
{
	if (a->any.sa_family != b->any.sa_family)
		return false;
	if (a->any.sa_family == AF_INET)
		return a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr;
	if (a->any.sa_family != AF_INET6)
		return true;
	if (a->v6.sin6_scope_id && b->v6.sin6_scope_id &&
	    a->v6.sin6_scope_id != b->v6.sin6_scope_id)
		return false;
	return memcmp(&a->v6.sin6_addr, &b->v6.sin6_addr, sizeof(struct in6_addr)) == 0;
}

bool netaddr_is_wildcard(const union netaddr *address)
{
	if (address->any.sa_family == AF_INET)
		return address->v4.sin_addr.s_addr == htonl(INADDR_ANY);
	return address->any.sa_family != AF_INET6 ||
	       IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
}

bool netaddr_is_loopback(const union netaddr *address)
{
	if (address->any.sa_family == AF_INET)
		return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return address->any.sa_family == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

bool netaddr_is_multicast(const union netaddr *address)
{
	if (address->any.sa_family == AF_INET)
		return IN_MULTICAST(ntohl(address->v4.sin_addr.s_addr));
	return address->any.sa_family == AF_INET6 && IN6_IS_ADDR_MULTICAST(&address->v6.sin6_addr);
}

static void print_host(struct text *text, const union netaddr *address)
{
	const bool ipv6 = address->any.sa_family == AF_INET6;
	const void *bytes = ipv6 ? (const void *)&address->v6.sin6_addr : &address->v4.sin_addr;
	char host[INET6_ADDRSTRLEN];
	char zone[IF_NAMESIZE];

	if (!inet_ntop(address->any.sa_family, bytes, host, sizeof(host)))
		return;
	text_printf(text, "%s", host);
	if (!ipv6 || address->v6.sin6_scope_id == 0)
		return;
	if (if_indextoname(address->v6.sin6_scope_id, zone))
		text_printf(text, "%%%s", zone);
	else
		text_printf(text, "%%%u", address->v6.sin6_scope_id);
}

struct netaddr_text netaddr_host_text(const union netaddr *address)
{
	struct netaddr_text result = { "" };
	struct text text = text_start(result.text, sizeof(result.text));

	print_host(&text, address);
	return result;
}

struct netaddr_text netaddr_text(const union netaddr *address)
{
	const bool ipv6 = address->any.sa_family == AF_INET6;
	struct netaddr_text result = { "" };
	struct text text = text_start(result.text, sizeof(result.text));

	if (ipv6 || address->any.sa_family == AF_INET) {
		text_printf(&text, "%s", ipv6 ? "[" : "");
		print_host(&text, address);
		text_printf(&text, "%s:%u", ipv6 ? "]" : "", netaddr_port(address));
	}
	return result;
}
