/* libibverbs: completion queues and their channel. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "tests/verbs/mock/internal.h"

struct mock_channel {
	struct ibv_comp_channel channel;
	struct mock_queue events;
};

struct cq_event {
	struct list link;
	struct ibv_cq *cq;
};

struct cq_entry {
	struct ibv_wc wc;
	uint32_t *occupied;
	uint32_t slots;
};

struct mock_cq {
	struct ibv_cq cq;
	struct cq_entry entries[MOCK_QUEUE_MAX];
	uint32_t head;
	uint32_t tail;
	int users;
	unsigned unacknowledged;
	bool is_armed;
};

static struct mock_cq *cq_of(struct ibv_cq *cq)
{
	return container_of(cq, struct mock_cq, cq);
}

static struct mock_queue *events_of(struct ibv_comp_channel *channel)
{
	return &container_of(channel, struct mock_channel, channel)->events;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct mock_channel *made;

	mock_control_verb(__func__);
	if (mock_fails())
		return NULL;
	made = mock_new(sizeof(*made));
	mock_queue_init(&made->events);
	made->channel = (struct ibv_comp_channel){ .context = context, .fd = made->events.fd };
	mock_adopt(context, 1);
	return &made->channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	mock_control_verb(__func__);
	mock_require(channel->refcnt == 0, "a channel was destroyed before its CQs");
	mock_adopt(channel->context, -1);
	close(channel->fd);
	mock_delete(channel);
	return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
			     struct ibv_comp_channel *channel, int comp_vector)
{
	MOCK_LOCKED;
	struct mock_cq *made;

	mock_control_verb(__func__);
	(void)comp_vector;
	if (mock_fails())
		return NULL;
	made = mock_new(sizeof(*made));
	made->cq.context = context;
	made->cq.channel = channel;
	made->cq.cq_context = cq_context;
	made->cq.cqe = MIN(cqe, (int)MOCK_QUEUE_MAX); /* not one more than was asked for */
	if (channel)
		channel->refcnt++;
	return &made->cq;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	MOCK_LOCKED;

	mock_control_verb(__func__);
	if (mock.refuses_destruction && cq_of(cq)->users)
		return mock_error(EBUSY);
	mock_require(cq_of(cq)->users == 0, "a CQ was destroyed before its QP");
	mock_require(!cq_of(cq)->unacknowledged, "destroying a CQ would wait for acknowledgements");
	if (cq->channel)
		list_for_each_safe(node, &events_of(cq->channel)->items) {
			if (container_of(node, struct cq_event, link)->cq == cq) {
				mock_queue_remove(events_of(cq->channel), node);
				mock_delete(node);
			}
		}
	mock_forget_async_events(cq->context, cq);
	if (cq->channel)
		cq->channel->refcnt--;
	mock_delete(cq);
	return 0;
}

void mock_cq_use(struct ibv_cq *cq, int users)
{
	cq_of(cq)->users += users;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): it is written through the entry */
void mock_cq_push(struct ibv_cq *cq, const struct ibv_wc *entry, uint32_t *occupied, uint32_t slots)
{
	struct mock_cq *ring = cq_of(cq);
	struct cq_entry *stored = &ring->entries[ring->head % MOCK_QUEUE_MAX];

	if (ring->head - ring->tail == (uint32_t)cq->cqe) {
		mock_require(false, "a CQ overran");
		return;
	}
	ring->head++;
	*stored = (struct cq_entry){ *entry, occupied, slots };
	if (entry->status != IBV_WC_SUCCESS) {
		memset(&stored->wc, 0xa5, sizeof(stored->wc));
		stored->wc.wr_id = entry->wr_id;
		stored->wc.status = entry->status;
		stored->wc.vendor_err = MOCK_VENDOR_ERR;
		stored->wc.qp_num = entry->qp_num;
	}
	if (ring->is_armed) {
		struct cq_event *event = mock_new(sizeof(*event));

		event->cq = cq;
		mock_queue_push(events_of(cq->channel), &event->link);
		ring->is_armed = false;
	}
}

static struct ibv_wc take(struct mock_cq *ring)
{
	const struct cq_entry *entry = &ring->entries[ring->tail++ % MOCK_QUEUE_MAX];

	*entry->occupied -= MIN(entry->slots, *entry->occupied);
	return entry->wc;
}

void mock_cq_purge(struct ibv_cq *cq)
{
	while (cq_of(cq)->tail != cq_of(cq)->head)
		take(cq_of(cq));
}

int mock_cq_poll(struct ibv_cq *cq, int max, struct ibv_wc *entries)
{
	struct mock_cq *ring = cq_of(cq);
	int count = 0;

	if (mock.polls_fail)
		return -2;
	while (count < max && ring->tail != ring->head)
		entries[count++] = take(ring);
	return count;
}

int mock_cq_arm(struct ibv_cq *cq, int solicited_only)
{
	if (mock_fails())
		return mock_error(errno);
	cq_of(cq)->is_armed = !solicited_only;
	return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	MOCK_LOCKED;
	struct list *node = mock_queue_pop(events_of(channel));

	if (!node)
		return -1;
	*cq = container_of(node, struct cq_event, link)->cq;
	*cq_context = (*cq)->cq_context;
	cq_of(*cq)->unacknowledged++;
	mock_delete(node);
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
	cq_of(cq)->unacknowledged -= nevents;
}
