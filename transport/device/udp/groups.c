#include "transport/device/udp/groups.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "transport/device/udp/path.h"

#define QUIET_LOOK_INTERVAL_NS (10 * NS_PER_US)

struct udp_group {
	struct list node;
	uint64_t token;
	int fd;
	struct fabric_address echo_source; /* of our own packets, as they come back */
	struct fabric_address identity;
};

void udp_groups_init(struct udp_groups *groups)
{
	*groups = (struct udp_groups){ .epoll_fd = -1 };
	list_init(&groups->members);
}

static void leave(struct udp_groups *groups, struct udp_group *group)
{
	/* Closing is not enough while a forked child has a copy of the descriptor. */
	(void)epoll_ctl(groups->epoll_fd, EPOLL_CTL_DEL, group->fd, NULL);
	close(group->fd);
	list_remove(&group->node);
	free(group);
}

void udp_groups_fini(struct udp_groups *groups)
{
	list_for_each_safe(node, &groups->members)
		leave(groups, container_of(node, struct udp_group, node));
	if (groups->epoll_fd >= 0)
		close(groups->epoll_fd);
	groups->epoll_fd = -1;
}

static int subscribe(const struct udp_site *site, int fd, int unicast_fd, union netaddr address)
{
	struct group_req request = { .gr_interface = site->interface };
	const bool v4 = address.any.sa_family == AF_INET;

	if (!v4 && address.v6.sin6_scope_id)
		request.gr_interface = address.v6.sin6_scope_id;
	else if (!v4)
		address.v6.sin6_scope_id = site->interface;
	*(union netaddr *)(void *)&request.gr_group = address;
	if (setsockopt(fd, v4 ? IPPROTO_IP : IPPROTO_IPV6, MCAST_JOIN_GROUP, &request,
		       sizeof(request)) < 0)
		return errno == ENODEV ? -ENETUNREACH : -errno; /* no interface has a route to it */
	return udp_socket_bind_beside(fd, &address, unicast_fd);
}

int udp_groups_join(struct udp_groups *groups, const struct udp_site *site, int unicast_fd,
		    const union netaddr *address, uint64_t token, uint32_t depth)
{
	struct udp_group *group;
	struct epoll_event event = { .events = EPOLLIN };
	int result;

	if (groups->epoll_fd < 0)
		groups->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (groups->epoll_fd < 0)
		return -errno;
	group = malloc(sizeof(*group));
	if (!group)
		return -ENOMEM;
	group->token = token;
	group->echo_source = udp_source_towards(site, address);
	group->identity = udp_fabric_address(&site->bound);
	group->fd = udp_socket_create(site, address->any.sa_family);
	result = group->fd;
	if (result < 0)
		goto free_group;
	(void)udp_socket_size_receive(site, group->fd, depth);
	result = subscribe(site, group->fd, unicast_fd, *address);
	if (result < 0)
		goto close_socket;
	event.data.ptr = group;
	if (epoll_ctl(groups->epoll_fd, EPOLL_CTL_ADD, group->fd, &event) < 0) {
		result = -errno;
		goto close_socket;
	}
	list_append(&groups->members, &group->node);
	return 0;

close_socket:
	close(group->fd);
free_group:
	free(group);
	return result;
}

void udp_groups_leave(struct udp_groups *groups, uint64_t token)
{
	list_for_each_safe(node, &groups->members) {
		struct udp_group *group = container_of(node, struct udp_group, node);

		if (group->token == token)
			leave(groups, group);
	}
}

/* A raw endpoint knows its own packets only by their source, so that must be the device's. */
static uint32_t read_group(const struct udp_group *group, struct udp_receiver *receiver,
			   struct rx_train *trains, uint32_t max)
{
	const uint32_t count = udp_receiver_read(receiver, group->fd, group->token, trains, max);

	for (uint32_t i = 0; i < count; i++)
		if (memcmp(&trains[i].source, &group->echo_source, sizeof(group->echo_source)) == 0)
			trains[i].source = group->identity;
	return count;
}

uint32_t udp_groups_read(struct udp_groups *groups, struct udp_receiver *receiver,
			 struct rx_train *trains, uint32_t max)
{
	const uint64_t now_ns = clock_now((struct clock){ 0 });
	struct epoll_event events[UDP_RECEIVE_SLOTS];
	uint32_t count = 0;
	int ready;

	if (now_ns < groups->next_look_ns)
		return 0;
	/* epoll takes the ready sockets in turn, and each that it names gets an equal share. */
	ready = epoll_wait(groups->epoll_fd, events, (int)MIN(max, UDP_RECEIVE_SLOTS), 0);
	for (int i = 0; i < ready; i++)
		count += read_group(events[i].data.ptr, receiver, &trains[count],
				    max / (uint32_t)ready);
	if (ready <= 0)
		groups->next_look_ns = now_ns + QUIET_LOOK_INTERVAL_NS;
	return count;
}
