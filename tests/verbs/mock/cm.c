/* librdmacm, for the UD port space. A request reaches any listener in this process. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "tests/verbs/mock/internal.h"
#include "transport/support/netaddr.h"

/* The statuses of a service ID resolution response. */
#define SIDR_UNSUPPORTED 1
#define SIDR_REJECT 2

struct mock_cm_channel {
	struct rdma_event_channel channel;
	struct mock_queue events;
};

struct mock_id {
	struct rdma_cm_id id;
	struct list link;
	struct ibv_sa_path_rec path;
	union netaddr local;
	union netaddr remote;
	const struct mock_port *port;
	struct mock_id *client; /* of a request, while it waits */
	atomic_int unacknowledged;
	bool is_listening;
	bool is_joined;
	bool has_sent;
};

struct mock_cm_event {
	struct rdma_cm_event event;
	struct list link;
	struct mock_id *owner; /* whose destruction waits for it */
	uint8_t data[136];
};

static struct list ids;

void mock_cm_reset(void)
{
	list_init(&ids);
}

static struct mock_id *id_of(struct rdma_cm_id *id)
{
	return container_of(id, struct mock_id, id);
}

static struct mock_queue *events_of(struct rdma_event_channel *channel)
{
	return &container_of(channel, struct mock_cm_channel, channel)->events;
}

static struct rdma_cm_event *post(struct mock_id *id, enum rdma_cm_event_type type, int status,
				  const void *data, size_t length)
{
	struct mock_cm_event *made = mock_new(sizeof(*made));

	made->owner = id;
	made->event = (struct rdma_cm_event){ .id = &id->id, .event = type, .status = status };
	if (data) { /* it arrives padded with zeroes */
		memcpy(made->data, data, length);
		made->event.param.ud.private_data = made->data;
		made->event.param.ud.private_data_len = sizeof(made->data);
	}
	mock_queue_push(events_of(id->id.channel), &made->link);
	return &made->event;
}

struct rdma_event_channel *rdma_create_event_channel(void)
{
	struct mock_cm_channel *made;

	errno = mock.cm_open_error;
	if (errno || mock_fails())
		return NULL;
	made = mock_new(sizeof(*made));
	mock_queue_init(&made->events);
	made->channel.fd = made->events.fd;
	return &made->channel;
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
	MOCK_LOCKED;

	list_for_each(node, &ids)
		mock_require(container_of(node, struct mock_id, link)->id.channel != channel,
			     "a CM channel was destroyed before its ids");
	close(channel->fd);
	mock_delete(channel);
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	MOCK_LOCKED;
	struct list *node = mock_fails() ? NULL : mock_queue_pop(events_of(channel));

	if (!node)
		return -1;
	container_of(node, struct mock_cm_event, link)->owner->unacknowledged++;
	*event = &container_of(node, struct mock_cm_event, link)->event;
	return 0;
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
	container_of(event, struct mock_cm_event, event)->owner->unacknowledged--;
	mock_delete(event);
	return 0;
}

static struct mock_id *new_id(struct rdma_event_channel *channel, void *context)
{
	MOCK_LOCKED;
	struct mock_id *made = mock_new(sizeof(*made));

	made->id.channel = channel;
	made->id.context = context;
	list_append(&ids, &made->link);
	mock.ids++;
	return made;
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
		   enum rdma_port_space ps)
{
	mock_require(ps == RDMA_PS_UDP, "an id is in the wrong port space");
	if (mock_fails())
		return -1;
	*id = &new_id(channel, context)->id;
	return 0;
}

static void free_id(struct mock_id *id)
{
	mock_require(!id->is_joined, "an id was destroyed in a group, which leaks");
	list_remove(&id->link);
	list_for_each(node, &ids)
		if (container_of(node, struct mock_id, link)->client == id)
			container_of(node, struct mock_id, link)->client = NULL;
	mock_delete(id);
	mock.ids--;
}

/* Returns false while the real call would still be waiting. */
static bool try_destroy(struct mock_id *id)
{
	MOCK_LOCKED;
	struct mock_queue *events = events_of(id->id.channel);

	if (id->unacknowledged || (id->has_sent && mock.port_is_stalled))
		return false;
	list_for_each_safe(node, &events->items) {
		struct mock_cm_event *unread = container_of(node, struct mock_cm_event, link);

		if (unread->owner != id)
			continue;
		if (unread->event.id != &id->id) { /* a request, which must be refused */
			if (mock.port_is_stalled)
				return false;
			free_id(id_of(unread->event.id));
		}
		mock_queue_remove(events, node);
		mock_delete(unread);
	}
	free_id(id);
	return true;
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
	mock_control_verb(__func__);
	while (!try_destroy(id_of(id)))
		usleep(200);
	return 0;
}

static const struct mock_address *find_address(const union netaddr *address)
{
	for (size_t i = 0; i < ARRAY_SIZE(mock.addresses); i++)
		if (mock.addresses[i].text &&
		    strcmp(mock.addresses[i].text, netaddr_host_text(address).text) == 0)
			return &mock.addresses[i];
	return NULL;
}

static struct mock_id *find_bound(const union netaddr *address)
{
	list_for_each(node, &ids) {
		struct mock_id *id = container_of(node, struct mock_id, link);

		if (id->id.verbs && netaddr_same_host(&id->local, address) &&
		    netaddr_port(&id->local) == netaddr_port(address))
			return id;
	}
	return NULL;
}

static union netaddr netaddr_of(const struct sockaddr *address)
{
	union netaddr copy = { .v6.sin6_family = address->sa_family };

	memcpy(&copy, address, netaddr_length(&copy));
	return copy;
}

static int fail(int error)
{
	errno = error;
	return -1;
}

int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *addr)
{
	static uint16_t next_port;
	MOCK_LOCKED;
	struct mock_id *made = id_of(id);
	union netaddr local = netaddr_of(addr);
	const struct mock_address *known = find_address(&local);

	if (mock_fails())
		return -1;
	if (mock.cm_bind_error)
		return fail(mock.cm_bind_error);
	if (!known)
		return fail(EADDRNOTAVAIL);
	if (!known->port || mock.devices[known->device].open_error ||
	    mock.devices[known->device].is_absent)
		return fail(ENODEV);
	if (find_bound(&local))
		return fail(EADDRINUSE);
	while (!netaddr_port(&local) || find_bound(&local))
		netaddr_set_port(&local, (uint16_t)(32768 + next_port++ % 32768));
	made->local = local;
	made->port = mock_port(known->device, known->port);
	id->verbs = &mock.devices[known->device].cm_context;
	id->port_num = known->port;
	return 0;
}

__be16 rdma_get_src_port(struct rdma_cm_id *id)
{
	return htobe16(netaddr_port(&id_of(id)->local));
}

int rdma_listen(struct rdma_cm_id *id, int backlog)
{
	MOCK_LOCKED;

	mock_require(backlog > 0, "a listener has no bound");
	if (mock_fails())
		return -1;
	id_of(id)->is_listening = true;
	mock.listens++;
	return 0;
}

int rdma_resolve_addr(struct rdma_cm_id *id, struct sockaddr *src_addr, struct sockaddr *dst_addr,
		      int timeout_ms)
{
	MOCK_LOCKED;
	const bool has_route = mock.stranger != MOCK_HAS_NO_ROUTE;

	(void)src_addr;
	(void)timeout_ms;
	if (mock_fails())
		return -1;
	id_of(id)->remote = netaddr_of(dst_addr);
	post(id_of(id), has_route ? RDMA_CM_EVENT_ADDR_RESOLVED : RDMA_CM_EVENT_ADDR_ERROR,
	     has_route ? 0 : -ENODEV, NULL, 0);
	return 0;
}

int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
	MOCK_LOCKED;

	(void)timeout_ms;
	if (mock_fails())
		return -1;
	id_of(id)->path.mtu = (uint8_t)id_of(id)->port->attr.active_mtu;
	id->route.path_rec = &id_of(id)->path;
	id->route.num_paths = 1;
	post(id_of(id), RDMA_CM_EVENT_ROUTE_RESOLVED, 0, NULL, 0);
	return 0;
}

static bool is_roce(const struct mock_id *id)
{
	return id->port->attr.link_layer == IBV_LINK_LAYER_ETHERNET;
}

/* `port` is the one that answers, or NULL for a stranger's. */
static void establish(struct mock_id *client, const struct mock_port *port, uint32_t qpn,
		      const void *data, size_t length)
{
	struct rdma_ud_param *ud =
		&post(client, RDMA_CM_EVENT_ESTABLISHED, 0, data, length)->param.ud;

	ud->qp_num = qpn;
	ud->qkey = RDMA_UDP_QKEY;
	ud->ah_attr.static_rate = IBV_RATE_40_GBPS;
	if (is_roce(client)) {
		ud->ah_attr.is_global = 1;
		ud->ah_attr.grh.hop_limit = 63;
		netaddr_to_bytes(&client->remote, ud->ah_attr.grh.dgid.raw);
		return;
	}
	ud->ah_attr.dlid = port ? port->attr.lid : MOCK_FOREIGN_LID;
	ud->ah_attr.sl = 3;
	if (port)
		client->id.route.addr.addr.ibaddr.dgid = port->gids[0].gid;
}

static void request(struct mock_id *listener, struct mock_id *client, const void *data,
		    size_t length)
{
	struct mock_id *made = new_id(listener->id.channel, listener->id.context);

	made->port = listener->port;
	made->client = client;
	post(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0, data, length)->id = &made->id;
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	MOCK_LOCKED;
	struct mock_id *client = id_of(id);
	struct mock_id *listener = find_bound(&client->remote);

	if (mock_fails())
		return -1;
	client->has_sent = true;
	if (listener && listener->is_listening)
		request(listener, client, conn_param->private_data, conn_param->private_data_len);
	else if (mock.stranger == MOCK_ACCEPTS)
		establish(client, NULL, MOCK_FOREIGN_QPN, mock.stranger_data,
			  sizeof(mock.stranger_data));
	else if (mock.stranger == MOCK_REFUSES)
		post(client, RDMA_CM_EVENT_UNREACHABLE, SIDR_UNSUPPORTED, "", 0);
	mock.connects++;
	return 0;
}

/* A failure here is reported to the client, as the kernel does when the id is then destroyed. */
static int answer(struct mock_id *id, bool accepts, uint32_t qpn, const void *data, size_t length)
{
	MOCK_LOCKED;
	const bool fails = mock_fails();

	id->has_sent = true;
	if (id->client && accepts && !fails)
		establish(id->client, id->port, qpn, data, length);
	else if (id->client)
		post(id->client, RDMA_CM_EVENT_UNREACHABLE, SIDR_REJECT, data, fails ? 0 : length);
	(*(accepts ? &mock.accepts : &mock.rejects))++;
	return fails ? -1 : 0;
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	return answer(id_of(id), true, conn_param->qp_num, conn_param->private_data,
		      conn_param->private_data_len);
}

int rdma_reject(struct rdma_cm_id *id, const void *private_data, uint8_t private_data_len)
{
	return answer(id_of(id), false, 0, private_data, private_data_len);
}

int rdma_join_multicast(struct rdma_cm_id *id, struct sockaddr *addr, void *context)
{
	MOCK_LOCKED;
	const union netaddr group = netaddr_of(addr);
	struct rdma_ud_param *ud;

	mock_require(!id_of(id)->is_listening, "a listener joined a group");
	if (mock_fails())
		return -1;
	if (is_roce(id_of(id)) && group.any.sa_family == AF_INET6)
		return fail(524); /* the kernel's ENOTSUPP */
	ud = &post(id_of(id), RDMA_CM_EVENT_MULTICAST_JOIN, 0, NULL, 0)->param.ud;
	*ud = (struct rdma_ud_param){ .private_data = context,
				      .qp_num = 0xffffff,
				      .qkey = RDMA_UDP_QKEY,
				      .ah_attr.is_global = 1 };
	netaddr_to_bytes(&group, ud->ah_attr.grh.dgid.raw);
	if (!is_roce(id_of(id))) {
		ud->ah_attr.grh.dgid.raw[0] = 0xff;
		ud->ah_attr.dlid = MOCK_GROUP_LID;
	}
	id_of(id)->is_joined = true;
	mock.joins++;
	return 0;
}

int rdma_leave_multicast(struct rdma_cm_id *id, struct sockaddr *addr)
{
	MOCK_LOCKED;

	(void)addr;
	if (!id_of(id)->is_joined)
		return fail(EADDRNOTAVAIL);
	id_of(id)->is_joined = false;
	return 0;
}

void mock_tell_listeners(enum rdma_cm_event_type type)
{
	MOCK_LOCKED;

	list_for_each(node, &ids)
		if (container_of(node, struct mock_id, link)->is_listening)
			post(container_of(node, struct mock_id, link), type, 0, NULL, 0);
}

void mock_lose_groups(void)
{
	MOCK_LOCKED;

	list_for_each(node, &ids)
		if (container_of(node, struct mock_id, link)->is_joined)
			post(container_of(node, struct mock_id, link),
			     RDMA_CM_EVENT_MULTICAST_ERROR, -ENETRESET, NULL, 0);
}

void mock_foreign_request(void)
{
	MOCK_LOCKED;

	list_for_each(node, &ids)
		if (container_of(node, struct mock_id, link)->is_listening)
			request(container_of(node, struct mock_id, link), NULL, "", 0);
}
