#include "transport/context/timer.h"

#include <stddef.h>

/* Joins two heaps, either of which may be empty. */
static struct timer *meld(struct timer *a, struct timer *b)
{
	struct timer *parent;
	struct timer *child;

	if (!a || !b)
		return a ? a : b;
	parent = a->due_ns <= b->due_ns ? a : b;
	child = parent == a ? b : a;
	child->prev = parent;
	child->next = parent->child;
	if (child->next)
		child->next->prev = child;
	parent->child = child;
	return parent;
}

static struct timer *pop_sibling(struct timer **siblings)
{
	struct timer *first = *siblings;

	if (first) {
		*siblings = first->next;
		first->next = NULL;
		first->prev = NULL;
	}
	return first;
}

/* Pairs them from the left, then folds the pairs from the right. That keeps the heap shallow. */
static struct timer *meld_siblings(struct timer *siblings)
{
	struct timer *pairs = NULL;
	struct timer *root = NULL;

	while (siblings) {
		struct timer *first = pop_sibling(&siblings);
		struct timer *pair = meld(first, pop_sibling(&siblings));

		pair->next = pairs;
		pairs = pair;
	}
	while (pairs)
		root = meld(root, pop_sibling(&pairs));
	return root;
}

void timer_stop(struct timers *timers, struct timer *timer)
{
	if (!timer_is_running(timer))
		return;
	if (timer == timers->root) {
		timers->root = NULL;
	} else {
		if (timer->prev->child == timer)
			timer->prev->child = timer->next;
		else
			timer->prev->next = timer->next;
		if (timer->next)
			timer->next->prev = timer->prev;
	}
	timers->root = meld(timers->root, meld_siblings(timer->child));
	timer_init(timer);
}

void timer_set(struct timers *timers, struct timer *timer, uint64_t due_ns)
{
	timer_stop(timers, timer);
	timer->due_ns = due_ns;
	timers->root = meld(timers->root, timer);
}

struct timer *timers_take_due(struct timers *timers, uint64_t now_ns)
{
	struct timer *timer = timers->root;

	if (!timer || timer->due_ns > now_ns)
		return NULL;
	timer_stop(timers, timer);
	return timer;
}
