/*
 * What a bare socket can do over loopback, with no library in the way.
 *
 *   raw_udp receive|send plain|gso PORT PACKET_BYTES SECONDS
 *
 * `plain` is one send() for each packet. `gso` hands the kernel as many packets in one send() as
 * it will take, and receives them with GRO. The receiver spins, and reports its own rate.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/udp.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "tests/bench/support.h"

enum {
	DATAGRAM_MAX = 65507,
	SEGMENTS_MAX = 128,
	RECEIVE_BATCH = 16,
	SOCKET_BUFFER_BYTES = 4 << 20,
	SENDS_PER_CLOCK_READ = 16
};

static const double first_packet_timeout_s = 30;
static const double silence_s = 0.2;

static char buffers[RECEIVE_BATCH][DATAGRAM_MAX];

static void must(long result, const char *what)
{
	if (result < 0)
		bench_fail(what, strerror(errno));
}

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

static void send_for(int fd, bool gso, size_t packet_bytes, double seconds)
{
	size_t segments = 1;

	if (gso) {
		must(set_option(fd, SOL_UDP, UDP_SEGMENT, (int)packet_bytes), "UDP_SEGMENT");
		segments = DATAGRAM_MAX / packet_bytes;
		if (segments > SEGMENTS_MAX)
			segments = SEGMENTS_MAX;
		/* Older kernels take only half as many. */
		if (segments > SEGMENTS_MAX / 2 &&
		    send(fd, buffers[0], segments * packet_bytes, 0) < 0)
			segments = SEGMENTS_MAX / 2;
	}
	for (const double end = bench_seconds() + seconds; bench_seconds() < end;)
		for (int i = 0; i < SENDS_PER_CLOCK_READ; i++)
			must(send(fd, buffers[0], segments * packet_bytes, 0), "send");
}

static void receive_all(int fd, size_t packet_bytes)
{
	struct iovec parts[RECEIVE_BATCH];
	struct mmsghdr messages[RECEIVE_BATCH];
	double first = 0;
	double last = bench_seconds();
	uint64_t bytes = 0;

	for (int i = 0; i < RECEIVE_BATCH; i++) {
		parts[i] = (struct iovec){ buffers[i], DATAGRAM_MAX };
		messages[i].msg_hdr = (struct msghdr){ .msg_iov = &parts[i], .msg_iovlen = 1 };
	}
	for (;;) {
		const int count = recvmmsg(fd, messages, RECEIVE_BATCH, MSG_DONTWAIT, NULL);
		const double now = bench_seconds();

		if (count <= 0 && now - last > (bytes ? silence_s : first_packet_timeout_s))
			break;
		if (!bytes)
			first = now;
		for (int i = 0; i < count; i++) {
			bytes += messages[i].msg_len;
			last = now;
		}
	}
	if (last <= first)
		bench_fail("receive", "no traffic came");
	printf("{\"msgs_per_s\": %.0f}\n", (double)bytes / (double)packet_bytes / (last - first));
}

int main(int argc, char **argv)
{
	if (argc != 6)
		bench_fail("usage", "receive|send plain|gso PORT PACKET_BYTES SECONDS");
	const bool gso = strcmp(argv[2], "gso") == 0;
	const struct sockaddr_in address = { .sin_family = AF_INET,
					     .sin_port = htons((uint16_t)bench_number(argv[3])),
					     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	const size_t packet_bytes = (size_t)bench_number(argv[4]);
	const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (packet_bytes < 1 || packet_bytes > DATAGRAM_MAX)
		bench_fail(argv[4], "not the size of a UDP packet");
	must(fd, "socket");
	if (strcmp(argv[1], "send") == 0) {
		must(connect(fd, (const struct sockaddr *)&address, sizeof(address)), "connect");
		send_for(fd, gso, packet_bytes, bench_number(argv[5]));
		return 0;
	}
	if (set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, SOCKET_BUFFER_BYTES) < 0)
		must(set_option(fd, SOL_SOCKET, SO_RCVBUF, SOCKET_BUFFER_BYTES), "SO_RCVBUF");
	must(set_option(fd, SOL_UDP, UDP_GRO, gso), "UDP_GRO");
	must(bind(fd, (const struct sockaddr *)&address, sizeof(address)), "bind");
	receive_all(fd, packet_bytes);
	return 0;
}
