/* IP addresses with a port, and the "host:port" text that names them. */
#ifndef UDGRAM_SUPPORT_NETADDR_H
#define UDGRAM_SUPPORT_NETADDR_H

#include <netinet/in.h>
#include <stdbool.h>
#include <udgram.h>

#define HOST_NAME_LIMIT 255

/* any.sa_family is AF_UNSPEC while there is no address. */
union netaddr {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct host_port {
	char host[HOST_NAME_LIMIT + 1]; /* empty if the text had none */
	uint16_t port;			/* zero if the text had none */
};

struct netaddr_text {
	char text[UDG_ADDRESS_MAX];
};

/* Takes "host:port", "[v6]:port", "[v6]", a bare IPv6 address, "host", ":port" and "". */
int host_port_parse(const char *text, struct host_port *name, struct udg_error *error);

/* Succeeds, without blocking, if the host is a literal address. ::ffff:a.b.c.d becomes IPv4. */
bool netaddr_from_literal(const struct host_port *name, union netaddr *address);

/* May block. `family` is AF_INET, AF_INET6, or AF_UNSPEC for either with IPv4 first. */
int netaddr_lookup(const struct host_port *name, int family, union netaddr *address,
		   struct udg_error *error);

#define NETADDR_LIST_MAX 8u

struct netaddr_list {
	uint32_t count;
	union netaddr addresses[NETADDR_LIST_MAX];
};

/* The same, for all of its addresses. The two families alternate, as in RFC 8305. */
int netaddr_lookup_all(const struct host_port *name, int family, struct netaddr_list *list,
		       struct udg_error *error);

/* The 16-byte form is the one that RoCE uses for GIDs: IPv4 is ::ffff:a.b.c.d. */
void netaddr_to_bytes(const union netaddr *address, uint8_t bytes[16]);
union netaddr netaddr_from_bytes(const uint8_t bytes[16], uint16_t port);

socklen_t netaddr_length(const union netaddr *address);
uint16_t netaddr_port(const union netaddr *address);
void netaddr_set_port(union netaddr *address, uint16_t port);
bool netaddr_same_host(const union netaddr *a, const union netaddr *b);
bool netaddr_is_wildcard(const union netaddr *address); /* true for AF_UNSPEC too */
bool netaddr_is_loopback(const union netaddr *address);
bool netaddr_is_multicast(const union netaddr *address);

/* "192.0.2.1:7000" or "[2001:db8::1]:7000"; empty for AF_UNSPEC. */
struct netaddr_text netaddr_text(const union netaddr *address);
struct netaddr_text netaddr_host_text(const union netaddr *address);

#endif
