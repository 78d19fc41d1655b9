/* The mock's machine, its bookkeeping, and the calls of libc that a test can make fail. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "tests/verbs/mock/internal.h"
#include "transport/support/netaddr.h"

struct mock mock;
_Thread_local bool mock_is_loop_thread;

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static uint32_t calls_to_failure; /* zero for never */
static int failure_error;
static bool failure_was_hit;

void *__real_calloc(size_t count, size_t size);
int __real_eventfd(unsigned value, int flags);

int mock_lock(void)
{
	return pthread_mutex_lock(&lock);
}

void mock_unlock(const int *locked)
{
	(void)locked;
	pthread_mutex_unlock(&lock);
}

void mock_require(bool condition, const char *rule)
{
	MOCK_LOCKED;

	if (!condition && !mock.violation[0])
		snprintf(mock.violation, sizeof(mock.violation), "%s", rule);
}

void mock_control_verb(const char *name)
{
	char rule[100];

	if (!mock_is_loop_thread)
		return;
	snprintf(rule, sizeof(rule), "%s() ran on the loop's thread", name);
	mock_require(false, rule);
}

void mock_fail_after(uint32_t skipped, int error)
{
	MOCK_LOCKED;

	calls_to_failure = skipped + 1;
	failure_error = error;
	failure_was_hit = false;
}

bool mock_failure_was_hit(void)
{
	MOCK_LOCKED;

	calls_to_failure = 0;
	return failure_was_hit;
}

bool mock_fails(void)
{
	MOCK_LOCKED;

	if (!calls_to_failure || --calls_to_failure)
		return false;
	failure_was_hit = true;
	errno = failure_error;
	return true;
}

int mock_error(int error)
{
	errno = error;
	return mock.fails_with_minus_one ? -1 : error;
}

void *mock_new(size_t size)
{
	void *object = __real_calloc(1, size);

	if (!object)
		abort();
	mock.objects++;
	return object;
}

void mock_delete(void *object)
{
	mock.objects--;
	free(object);
}

void mock_queue_init(struct mock_queue *queue)
{
	list_init(&queue->items);
	queue->fd = __real_eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
}

void mock_queue_push(struct mock_queue *queue, struct list *item)
{
	list_append(&queue->items, item);
	eventfd_write(queue->fd, 1);
}

void mock_queue_remove(struct mock_queue *queue, struct list *item)
{
	eventfd_t one;

	list_remove(item);
	eventfd_read(queue->fd, &one);
}

struct list *mock_queue_pop(struct mock_queue *queue)
{
	struct list *item = queue->items.next;

	if (list_is_empty(&queue->items)) {
		mock_require(fcntl(queue->fd, F_GETFL) & O_NONBLOCK, "a read would block for ever");
		errno = EAGAIN;
		return NULL;
	}
	mock_queue_remove(queue, item);
	return item;
}

struct mock_port *mock_port(enum mock_device_index device, uint8_t number)
{
	return &mock.devices[device].ports[number - 1];
}

void mock_set_gid(struct mock_port *port, uint32_t index, const char *text, enum ibv_gid_type type)
{
	MOCK_LOCKED;
	struct ibv_gid_entry *entry = &port->gids[index];

	*entry = (struct ibv_gid_entry){ .gid_index = index, .gid_type = type };
	if (type != IBV_GID_TYPE_IB)
		entry->ndev_ifindex = MOCK_ROCE_INTERFACE;
	if (text && inet_pton(AF_INET6, text, entry->gid.raw) == 1)
		entry->port_num = port == mock_port(MOCK_IB, 2) ? 2 : 1;
}

void mock_remove_address(const char *text)
{
	MOCK_LOCKED;

	for (size_t i = 0; i < ARRAY_SIZE(mock.addresses); i++)
		if (mock.addresses[i].text && strcmp(mock.addresses[i].text, text) == 0)
			mock.addresses[i].text = NULL;
}

void mock_restore_addresses(void)
{
	static const struct mock_address addresses[] = {
		{ "127.0.0.1", MOCK_IB, 0, 0 },		{ "203.0.113.1", MOCK_IB, 0, 0 },
		{ "fe80::1", MOCK_ROCE, 1, 0 },		{ "2001:db8::1", MOCK_ROCE, 1, 0 },
		{ "192.0.2.1", MOCK_ROCE, 1, 0 },	{ "198.51.100.1", MOCK_IB, 1, 0xffff },
		{ "198.51.100.2", MOCK_IB, 2, 0xffff },
	};
	MOCK_LOCKED;

	memcpy(mock.addresses, addresses, sizeof(addresses));
}

static void make_device(enum mock_device_index index, const char *name, uint8_t port_count)
{
	struct mock_device *device = &mock.devices[index];

	snprintf(device->device.name, sizeof(device->device.name), "%s", name);
	snprintf(device->device.dev_name, sizeof(device->device.dev_name), "uverbs%d", index);
	device->device.transport_type = IBV_TRANSPORT_IB;
	device->cm_context.device = &device->device;
	device->attr = (struct ibv_device_attr){ .phys_port_cnt = port_count,
						 .max_qp_wr = MOCK_QUEUE_MAX,
						 .vendor_id = 0x02c9,
						 .max_mcast_grp = 8,
						 .max_cqe = 4096,
						 .max_sge = 30,
						 .max_srq = 8,
						 .max_srq_wr = MOCK_QUEUE_MAX,
						 .max_mr = 1000,
						 .max_mr_size = UINT64_C(1) << 40 };
	for (uint8_t i = 0; i < port_count; i++)
		device->ports[i].attr = (struct ibv_port_attr){
			.state = IBV_PORT_ACTIVE,
			.active_mtu = index == MOCK_IB ? IBV_MTU_2048 : IBV_MTU_1024,
			.gid_tbl_len = MOCK_TABLE_SIZE,
			.pkey_tbl_len = MOCK_TABLE_SIZE,
			.link_layer = index == MOCK_IB ? IBV_LINK_LAYER_INFINIBAND
						       : IBV_LINK_LAYER_ETHERNET,
		};
}

void mock_reset(void)
{
	static const char *const roce_gids[] = { "fe80::1", "2001:db8::1", "::ffff:192.0.2.1" };
	static const uint16_t ib_pkeys[] = { 0x8005, 0x7fff, 0xffff, 0x0006 };
	MOCK_LOCKED;

	memset(&mock, 0, sizeof(mock));
	mock_is_loop_thread = false;
	mock_cm_reset();
	calls_to_failure = 0;
	mock.max_inline = 188;
	mock.real_max_wr = MOCK_QUEUE_MAX;
	mock.srq_sge_grant = 1;
	mock_restore_addresses();
	make_device(MOCK_IB, "ib0", 2);
	make_device(MOCK_ROCE, "roce0", 1);
	for (uint8_t number = 1; number <= 2; number++) {
		struct mock_port *port = mock_port(MOCK_IB, number);

		port->attr.lid = number == 1 ? 7 : 9;
		memcpy(port->pkeys, ib_pkeys, sizeof(ib_pkeys));
		mock_set_gid(port, 0, number == 1 ? "fe80::a:1" : "fe80::a:2", IBV_GID_TYPE_IB);
	}
	mock_port(MOCK_ROCE, 1)->pkeys[0] = 0xffff;
	for (uint32_t i = 0; i < 2 * ARRAY_SIZE(roce_gids); i++)
		mock_set_gid(mock_port(MOCK_ROCE, 1), i, roce_gids[i / 2],
			     i % 2 ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1);
}

/* ---- libc, through the linker's --wrap --------------------------------------------------- */

union link_address {
	struct sockaddr any;
	struct sockaddr_ll link;
	uint8_t bytes[offsetof(struct sockaddr_ll, sll_addr) + 20];
};

/* Each address has an interface of its own. */
struct interface {
	struct ifaddrs link_entry;
	struct ifaddrs address_entry;
	union netaddr address;
	union link_address own;
	union link_address broadcast;
	char name[IF_NAMESIZE];
};

static void make_ipoib(struct interface *made, const struct mock_address *address, size_t index)
{
	const size_t start = offsetof(struct sockaddr_ll, sll_addr);

	made->own.link = (struct sockaddr_ll){ .sll_family = AF_PACKET,
					       .sll_ifindex = (int)(MOCK_IPOIB_INTERFACE + index),
					       .sll_hatype = ARPHRD_INFINIBAND,
					       .sll_halen = 20 };
	made->broadcast = made->own;
	memcpy(&made->own.bytes[start + 4], mock_port(MOCK_IB, address->port)->gids[0].gid.raw, 16);
	made->broadcast.bytes[start + 8] = (uint8_t)(address->pkey >> 8);
	made->broadcast.bytes[start + 9] = (uint8_t)address->pkey;
	made->link_entry.ifa_addr = &made->own.any;
	made->link_entry.ifa_broadaddr = &made->broadcast.any;
}

int __wrap_getifaddrs(struct ifaddrs **first);
int __wrap_getifaddrs(struct ifaddrs **first)
{
	MOCK_LOCKED;
	struct interface *all;

	if (mock_fails())
		return -1;
	all = mock_new(sizeof(struct interface[ARRAY_SIZE(mock.addresses)]));
	for (size_t i = 0; i < ARRAY_SIZE(mock.addresses); i++) {
		const struct mock_address *address = &mock.addresses[i];
		struct interface *made = &all[i];
		struct host_port name;

		snprintf(made->name, sizeof(made->name), "net%zu", i);
		made->address_entry =
			(struct ifaddrs){ .ifa_name = made->name, .ifa_flags = IFF_UP };
		made->link_entry = made->address_entry;
		made->link_entry.ifa_next = &made->address_entry;
		if (i)
			all[i - 1].address_entry.ifa_next = &made->link_entry;
		if (address->text && host_port_parse(address->text, &name, NULL) == 0 &&
		    netaddr_from_literal(&name, &made->address))
			made->address_entry.ifa_addr = &made->address.any;
		if (address->device == MOCK_IB && address->port)
			make_ipoib(made, address, i);
	}
	*first = &all->link_entry;
	return 0;
}

void __wrap_freeifaddrs(struct ifaddrs *first);
void __wrap_freeifaddrs(struct ifaddrs *first)
{
	mock_delete(first);
}

#define MAY_FAIL(type, name, parameters, arguments, failure)                                       \
	type __real_##name parameters;                                                             \
	type __wrap_##name parameters;                                                             \
	type __wrap_##name parameters                                                              \
	{                                                                                          \
		return mock_fails() ? failure : __real_##name arguments;                           \
	}

struct epoll_event;

/* NOLINTBEGIN(readability-redundant-declaration) */
MAY_FAIL(void *, malloc, (size_t size), (size), NULL)
MAY_FAIL(void *, calloc, (size_t count, size_t size), (count, size), NULL)
MAY_FAIL(void *, reallocarray, (void *old, size_t count, size_t size), (old, count, size), NULL)
MAY_FAIL(int, eventfd, (unsigned value, int flags), (value, flags), -1)
MAY_FAIL(int, epoll_create1, (int flags), (flags), -1)
MAY_FAIL(int, epoll_ctl, (int set, int op, int fd, struct epoll_event *event), (set, op, fd, event),
	 -1)
MAY_FAIL(int, pthread_create,
	 (pthread_t * thread, const pthread_attr_t *attr, void *(*run)(void *), void *argument),
	 (thread, attr, run, argument), EAGAIN)
/* NOLINTEND(readability-redundant-declaration) */
