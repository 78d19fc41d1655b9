/* What the parts of the mock share. */
#ifndef UDGRAM_TESTS_VERBS_MOCK_INTERNAL_H
#define UDGRAM_TESTS_VERBS_MOCK_INTERNAL_H

#include "tests/verbs/mock/mock.h"
#include "transport/support/list.h"

/* Events behind a descriptor that is readable while there are any. */
struct mock_queue {
	struct list items;
	int fd;
};

struct mock_context {
	struct verbs_context extended;
	struct mock_queue events;
	int children;
};

/* One lock for everything, held from here to the end of the block. It is recursive. */
#define MOCK_LOCKED __attribute__((cleanup(mock_unlock), unused)) const int locked = mock_lock()
int mock_lock(void);
void mock_unlock(const int *locked);

void mock_require(bool condition, const char *rule);

/* Each call that may wait for firmware says so first. */
void mock_control_verb(const char *name);

/* Each call that can fail asks this first. If it is true, errno is set. */
bool mock_fails(void);
/* What a provider returns for `error`, by whichever convention is in force. */
int mock_error(int error);

/* Zeroed, counted in mock.objects, and never failing. */
void *mock_new(size_t size);
void mock_delete(void *object);

void mock_queue_init(struct mock_queue *queue);
void mock_queue_push(struct mock_queue *queue, struct list *item);
void mock_queue_remove(struct mock_queue *queue, struct list *item);
/* NULL with EAGAIN if it is empty; a violation too, if a real read would have blocked. */
struct list *mock_queue_pop(struct mock_queue *queue);

struct mock_device *mock_device_of(const struct ibv_context *context);
void mock_adopt(struct ibv_context *context, int children);
void mock_forget_async_events(struct ibv_context *context, const void *element);
void mock_set_provider(struct verbs_context *extended);

void mock_cm_reset(void);

/* Polling or purging the entry takes `slots` from *occupied. */
void mock_cq_push(struct ibv_cq *cq, const struct ibv_wc *entry, uint32_t *occupied,
		  uint32_t slots);
void mock_cq_purge(struct ibv_cq *cq);
void mock_cq_use(struct ibv_cq *cq, int users);
int mock_cq_poll(struct ibv_cq *cq, int max, struct ibv_wc *entries);
int mock_cq_arm(struct ibv_cq *cq, int solicited_only);

#endif
