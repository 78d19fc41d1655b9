#include "transport/device/udp/link.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "transport/device/udp/socket.h"

#define ANNOUNCEMENTS_PER_UPDATE 64u

/* The kernel sends one to a datagram. Those about links are longer, and only prompt a look. */
struct announcement {
	struct nlmsghdr header;
	struct ifaddrmsg about;
	uint8_t attributes[256];
};

int udp_link_watch(struct udp_link *link, const union netaddr *address)
{
	const struct sockaddr_nl groups = {
		.nl_family = AF_NETLINK,
		.nl_groups = RTMGRP_LINK | (address->any.sa_family == AF_INET ? RTMGRP_IPV4_IFADDR
									      : RTMGRP_IPV6_IFADDR)
	};
	const int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);

	*link = (struct udp_link){ .fd = fd, .address = *address, .is_up = true };
	netaddr_set_port(&link->address, 0);
	if (fd < 0 || bind(fd, (const struct sockaddr *)&groups, sizeof(groups)) < 0) {
		const int error = -errno;

		udp_link_fini(link);
		return error;
	}
	link->interface = udp_find_interface(address);
	return 0;
}

void udp_link_fini(struct udp_link *link)
{
	if (link->fd >= 0)
		close(link->fd);
	link->fd = -1;
}

static bool gives_address(const struct announcement *news, size_t length,
			  const union netaddr *address)
{
	const bool v4 = address->any.sa_family == AF_INET;
	const void *wanted = v4 ? (const void *)&address->v4.sin_addr : &address->v6.sin6_addr;
	const size_t size = v4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
	const size_t start = offsetof(struct announcement, attributes);
	struct rtattr attribute;

	if (length < start || news->header.nlmsg_type != RTM_NEWADDR)
		return false;
	for (size_t at = 0; start + at + RTA_LENGTH(size) <= length;
	     at += RTA_ALIGN(attribute.rta_len)) {
		memcpy(&attribute, &news->attributes[at], sizeof(attribute));
		if (attribute.rta_len < sizeof(attribute))
			break;
		if ((attribute.rta_type == IFA_LOCAL || attribute.rta_type == IFA_ADDRESS) &&
		    memcmp(&news->attributes[at + sizeof(attribute)], wanted, size) == 0)
			return true;
	}
	return false;
}

/* The address may return on another interface, as it does when a driver is loaded again. */
static void follow_address(struct udp_link *link)
{
	for (uint32_t i = 0; i < ANNOUNCEMENTS_PER_UPDATE; i++) {
		struct announcement news;
		const ssize_t length = recv(link->fd, &news, sizeof(news), 0);

		if (length < 0 && errno != ENOBUFS)
			return;
		if (length < 0) /* Some were lost. */
			link->interface = udp_find_interface(&link->address);
		else if (gives_address(&news, (size_t)length, &link->address))
			link->interface = news.about.ifa_index;
	}
}

/*
 * None of these calls takes the kernel's RTNL lock, which a driver may hold while its firmware
 * hangs. A question that cannot be asked counts as no fault: the paths' own echoes still judge.
 */
static bool can_pass_packets(const struct udp_link *link)
{
	const int fd = socket(link->address.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { .ifr_ifindex = (int)link->interface };
	bool is_up = true;

	if (fd < 0)
		return true;
	if (bind(fd, &link->address.any, netaddr_length(&link->address)) < 0)
		is_up = errno != EADDRNOTAVAIL;
	if (is_up && ioctl(fd, SIOCGIFNAME, &request) == 0 &&
	    ioctl(fd, SIOCGIFFLAGS, &request) == 0)
		is_up = request.ifr_flags & IFF_RUNNING;
	close(fd);
	return is_up;
}

bool udp_link_update(struct udp_link *link)
{
	const struct udp_link before = *link;

	if (link->fd < 0)
		return false;
	follow_address(link);
	link->is_up = can_pass_packets(link);
	return link->is_up != before.is_up || link->interface != before.interface;
}
