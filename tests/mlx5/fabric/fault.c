#include "tests/mlx5/fabric/fault.h"

static void wake_all(void)
{
	for (uint32_t i = 0; i < MAX_PROCESSES; i++)
		fabric_wake(&fabric->processes[i]);
}

static void log_fault(const struct fault *fault)
{
	struct node *node = &fabric->nodes[fault->node];
	const uint64_t index = node->faults_logged++;

	node->fault_log[index % FAULT_LOG_SIZE].fault = *fault;
	node->fault_log[index % FAULT_LOG_SIZE].number = index + 1;
}

static uint64_t end_of(const struct fault *fault)
{
	return fabric_now_ns() + fault->value * NS_PER_MS;
}

/* Returns whether the node's processes have anything to do about it. */
static bool change_port(struct port *port, const struct fault *fault)
{
	switch (fault->kind) {
	case FAULT_STICK_FOR_A_TIME:
		port->stuck_until_ns = end_of(fault);
		return false;
	case FAULT_PORT_DOWN:
		return !atomic_exchange(&port->down, true);
	case FAULT_PORT_UP:
		return atomic_exchange(&port->down, false);
	case FAULT_DROP_TX:
	case FAULT_DROP_RX:
	case FAULT_DROP_BOTH:
		port->drops_tx = fault->kind != FAULT_DROP_RX;
		port->drops_rx = fault->kind != FAULT_DROP_TX;
		return false;
	case FAULT_LID:
		port->lid = (uint16_t)fault->value;
		return true;
	case FAULT_CURE:
		port->stuck_until_ns = 0;
		port->drops_tx = false;
		port->drops_rx = false;
		return true;
	default:
		return true;
	}
}

void fault_cause(const struct fault *fault)
{
	struct node *node = &fabric->nodes[fault->node];
	struct fault one = *fault;

	if (fault->kind == FAULT_HANG) {
		node->hung_until_ns = end_of(fault);
	} else if (fault->kind == FAULT_VANISH) {
		node->gone = true;
		node->hung_until_ns = 0;
		log_fault(fault);
	} else if (fault->kind == FAULT_RETURN) {
		node->gone = false;
	} else {
		for (one.port = 1; fabric_has_port(one.port); one.port++)
			if ((!fault->port || fault->port == one.port) &&
			    change_port(fabric_port(one.node, one.port), &one))
				log_fault(&one);
		if (fault->kind == FAULT_CURE)
			node->hung_until_ns = 0;
	}
	wake_all();
}

static uint64_t progress(enum trigger trigger, uint32_t node)
{
	uint64_t sends = 0;

	if (trigger == TRIGGER_TIME)
		return fabric_now_ns();
	for (uint32_t port = 1; fabric_has_port(port); port++)
		sends += fabric_port(node, port)->counters[COUNTER_SENT];
	return sends;
}

bool fault_schedule(const struct fault *fault, enum trigger trigger, uint64_t after)
{
	const uint32_t index = fabric->scheduled_count++;
	struct scheduled_fault *entry;

	if (index >= MAX_SCHEDULED)
		return false;
	entry = &fabric->scheduled[index];
	entry->fault = *fault;
	entry->due = progress(trigger, fault->node) +
		     (trigger == TRIGGER_TIME ? after * NS_PER_MS : after);
	entry->trigger = trigger;
	wake_all();
	return true;
}

void fault_cause_due(void)
{
	for (uint32_t i = 0; i < fabric->scheduled_count && i < MAX_SCHEDULED; i++) {
		struct scheduled_fault *entry = &fabric->scheduled[i];
		enum trigger trigger = entry->trigger;

		/* A count of sends is left to the node that sends, so that it is exact. */
		if (trigger == TRIGGER_NONE ||
		    (trigger == TRIGGER_SENDS && entry->fault.node != this_node))
			continue;
		if (progress(trigger, entry->fault.node) >= entry->due &&
		    atomic_compare_exchange_strong(&entry->trigger, &trigger, TRIGGER_NONE))
			fault_cause(&entry->fault);
	}
}

bool fault_next(uint64_t *cursor, struct fault *fault)
{
	const struct node *node = &fabric->nodes[this_node];
	const uint64_t logged = node->faults_logged;

	/* A process that was stopped for a whole lap of the log goes on from the oldest entry. */
	if (logged - *cursor > FAULT_LOG_SIZE)
		*cursor = logged - FAULT_LOG_SIZE;
	if (node->fault_log[*cursor % FAULT_LOG_SIZE].number <= *cursor)
		return false;
	*fault = node->fault_log[(*cursor)++ % FAULT_LOG_SIZE].fault;
	return true;
}
