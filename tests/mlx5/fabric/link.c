#include "tests/mlx5/fabric/link.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

/*
 * A full link holds its sender back, as a lossless fabric does. But a real adapter goes on taking
 * packets while its process is stopped, so after this long they are lost instead.
 */
#define PATIENCE_NS (20 * NS_PER_MS)

enum {
	FIRST_QPN = 0x100,
	QPN_SERIALS = (0xffffff - FIRST_QPN) / MAX_PROCESSES,
};

static uint32_t self, seat;
static uint64_t full_since_ns[MAX_PROCESSES];
static struct process *reserved_at;
static uint64_t reserved_head;

/* A place that bears the caller's own id was left by the program that ran before an exec(). */
static bool claim(_Atomic pid_t *place)
{
	pid_t owner = *place;

	if (owner && owner != getpid() && (kill(owner, 0) == 0 || errno != ESRCH))
		return false;
	return atomic_compare_exchange_strong(place, &owner, getpid());
}

struct process *link_join(void)
{
	struct node *node = &fabric->nodes[this_node];
	struct process *process;

	for (self = 0; self < MAX_PROCESSES && !claim(&fabric->processes[self].pid);)
		self++;
	for (seat = 0; seat < MAX_PROCESSES && !claim(&node->seats[seat].pid);)
		seat++;
	if (self == MAX_PROCESSES || seat == MAX_PROCESSES) {
		fprintf(stderr, "mlx5 model: a fabric holds %d processes at once. Run fewer.\n",
			MAX_PROCESSES);
		return NULL;
	}
	process = &fabric->processes[self];
	for (uint32_t sender = 0; sender < MAX_PROCESSES; sender++)
		process->tails[sender] = process->heads[sender];
	node->seats[seat].process = self;
	return process;
}

uint32_t link_next_qpn(void)
{
	const uint32_t serial = fabric->nodes[this_node].qps_created++ % QPN_SERIALS;

	return FIRST_QPN + serial * MAX_PROCESSES + seat;
}

static uint64_t footprint(const struct packet *packet)
{
	return (sizeof(*packet) + packet->length + 63) / 64 * 64;
}

static struct packet *packet_at(uint32_t receiver, uint32_t sender, uint64_t position)
{
	return (struct packet *)&fabric->links[receiver][sender][position % LINK_BYTES];
}

enum link_result link_reserve(const struct packet *header, struct packet **packet)
{
	const struct node *node = &fabric->nodes[header->node];
	const uint32_t to = (header->qpn - FIRST_QPN) % MAX_PROCESSES;
	uint32_t receiver;
	uint64_t head;

	if (!node->seats[to].pid)
		return LINK_LOST;
	receiver = node->seats[to].process;
	reserved_at = &fabric->processes[receiver];
	head = reserved_at->heads[self];
	reserved_head = head + footprint(header);
	if (reserved_head - reserved_at->tails[self] > LINK_BYTES) {
		const uint64_t now_ns = fabric_now_ns();

		if (!full_since_ns[receiver])
			full_since_ns[receiver] = now_ns;
		return now_ns - full_since_ns[receiver] < PATIENCE_NS ? LINK_BUSY : LINK_LOST;
	}
	full_since_ns[receiver] = 0;
	*packet = packet_at(receiver, self, head);
	**packet = *header;
	return LINK_READY;
}

void link_commit(void)
{
	reserved_at->heads[self] = reserved_head;
	fabric_wake(reserved_at);
}

bool link_receive(void (*deliver)(const struct packet *packet), uint32_t budget)
{
	struct process *process = &fabric->processes[self];
	bool any = false;

	for (uint32_t sender = 0; sender < MAX_PROCESSES; sender++) {
		const uint64_t head = process->heads[sender];
		uint64_t tail = process->tails[sender];

		if (tail == head)
			continue;
		for (uint32_t taken = 0; tail != head && taken < budget; taken++) {
			const struct packet *packet = packet_at(self, sender, tail);

			/* A dead process's seat may still lead here from another node. */
			if (packet->node == this_node)
				deliver(packet);
			tail += footprint(packet);
		}
		process->tails[sender] = tail;
		any = true;
	}
	return any;
}
