#include "transport/device/udp/egress.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <unistd.h>

struct route_message {
	struct nlmsghdr header;
	struct rtmsg route;
	uint8_t attributes[1024];
};

#define ATTRIBUTES_START offsetof(struct route_message, attributes)

static void add_attribute(struct route_message *message, uint16_t type, const void *value,
			  size_t size)
{
	const struct rtattr attribute = { .rta_len = (uint16_t)RTA_LENGTH(size), .rta_type = type };
	uint8_t *end = &message->attributes[message->header.nlmsg_len - ATTRIBUTES_START];

	memcpy(end, &attribute, sizeof(attribute));
	memcpy(end + sizeof(attribute), value, size);
	message->header.nlmsg_len += (uint32_t)RTA_SPACE(size);
}

/* Returns the address's length in bits. */
static uint8_t add_address(struct route_message *message, uint16_t type,
			   const union netaddr *address)
{
	if (address->any.sa_family == AF_INET) {
		add_attribute(message, type, &address->v4.sin_addr, sizeof(struct in_addr));
		return 32;
	}
	add_attribute(message, type, &address->v6.sin6_addr, sizeof(struct in6_addr));
	return 128;
}

/* The kernel has answered by the time that send() returns. */
static bool ask(int fd, const struct route_message *question, struct route_message *answer)
{
	ssize_t length;

	if (send(fd, question, question->header.nlmsg_len, 0) < 0)
		return false;
	length = recv(fd, answer, sizeof(*answer), MSG_DONTWAIT);
	return length >= (ssize_t)ATTRIBUTES_START && answer->header.nlmsg_type == RTM_NEWROUTE &&
	       answer->header.nlmsg_len <= (size_t)length;
}

static int interface_in(const struct route_message *answer)
{
	const size_t end = answer->header.nlmsg_len - ATTRIBUTES_START;
	struct rtattr attribute;
	int index = 0;

	for (size_t at = 0; at + RTA_LENGTH(sizeof(index)) <= end;
	     at += RTA_ALIGN(attribute.rta_len)) {
		memcpy(&attribute, &answer->attributes[at], sizeof(attribute));
		if (attribute.rta_len < sizeof(attribute))
			break;
		if (attribute.rta_type == RTA_OIF)
			memcpy(&index, &answer->attributes[at + sizeof(attribute)], sizeof(index));
	}
	return index;
}

int udp_egress_interface(const union netaddr *from, const union netaddr *to)
{
	struct route_message question = { .header = { .nlmsg_len = ATTRIBUTES_START,
						      .nlmsg_type = RTM_GETROUTE,
						      .nlmsg_flags = NLM_F_REQUEST },
					  .route.rtm_family = (uint8_t)to->any.sa_family };
	struct route_message answer;
	bool is_answered;
	int fd;

	if (to->any.sa_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&to->v6.sin6_addr))
		return (int)to->v6.sin6_scope_id;
	fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	if (fd < 0)
		return errno == EMFILE || errno == ENFILE ? -errno : 0;
	question.route.rtm_dst_len = add_address(&question, RTA_DST, to);
	if (!netaddr_is_wildcard(from))
		question.route.rtm_src_len = add_address(&question, RTA_SRC, from);
	is_answered = ask(fd, &question, &answer);
	/* Such a packet goes by loopback, but the table's own entry names the address's holder. */
	if (is_answered && answer.route.rtm_type == RTN_LOCAL) {
		question.route.rtm_flags = RTM_F_FIB_MATCH;
		is_answered = ask(fd, &question, &answer);
	}
	close(fd);
	return is_answered ? interface_in(&answer) : 0;
}
