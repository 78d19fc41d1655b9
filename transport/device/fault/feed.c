#include "transport/device/fault/feed.h"

#include <errno.h>
#include <stdlib.h>

#define REAP_BATCH 32

struct feed *feed_create(struct device *inner, struct delay_line *line, uint32_t depth)
{
	const uint32_t size = round_up_pow2(depth);
	struct feed *feed = malloc(sizeof(*feed));

	if (!feed)
		return NULL;
	*feed = (struct feed){ .inner = inner,
			       .line = line,
			       .descs = calloc(size, sizeof(*feed->descs)),
			       .owners = calloc(size, sizeof(*feed->owners)),
			       .mask = size - 1,
			       .depth = depth };
	if (!feed->descs || !feed->owners) {
		feed_destroy(feed);
		return NULL;
	}
	return feed;
}

void feed_destroy(struct feed *feed)
{
	if (!feed)
		return;
	free(feed->descs);
	free(feed->owners);
	free(feed);
}

static void settle(struct feed *feed, const struct feed_owner *owner, struct tx_completion outcome)
{
	if (owner->send) {
		outcome.id = owner->send->completion.id;
		owner->send->completion = outcome;
		owner->send->done = true;
	} else if (owner->packet) {
		delay_line_release(feed->line, owner->packet);
	}
}

/*
 * The transport saw its post succeed, so a refusal becomes an error completion. A probe takes the
 * packet's place, for the unsignalled sends before it still need a completion to confirm them.
 */
static bool replace_refused(struct feed *feed, int error)
{
	const uint64_t index = feed_index(feed, feed->posted);

	if (error == -ENODEV)
		feed->error = error;
	if (error != -EINVAL || feed->descs[index].path == feed->inner->self)
		return false;
	settle(feed, &feed->owners[index],
	       (struct tx_completion){ .status = TX_STATUS_FAILED, .detail = EINVAL });
	feed->owners[index] = (struct feed_owner){ 0 };
	feed->descs[index] = (struct tx_desc){ .path = feed->inner->self,
					       .data = feed->descs[index].data,
					       .flags = TX_SIGNALLED };
	return true;
}

void feed_post(struct feed *feed)
{
	if (feed->posted == feed->staged)
		return;
	/* The send that the transport signalled next may be one that never gets here. */
	feed->descs[feed_index(feed, feed->staged - 1)].flags |= TX_SIGNALLED;
	while (feed->posted != feed->staged) {
		const uint64_t index = feed_index(feed, feed->posted);
		const uint32_t count =
			(uint32_t)MIN(feed->staged - feed->posted, feed->mask + 1 - index);
		int error = 0;
		const uint32_t taken = feed->inner->ops->post_send(feed->inner, &feed->descs[index],
								   count, feed->posted, &error);

		feed->posted += taken;
		if (taken < count && !replace_refused(feed, error))
			return;
	}
}

static void retire(struct feed *feed, const struct tx_completion *completion)
{
	const enum tx_status earlier =
		completion->status == TX_STATUS_FLUSHED ? TX_STATUS_FLUSHED : TX_STATUS_OK;

	/* A completion from before a reset may still arrive. */
	if (completion->id < feed->tail || completion->id >= feed->posted)
		return;
	for (uint64_t id = feed->tail; id < completion->id; id++)
		settle(feed, &feed->owners[feed_index(feed, id)],
		       (struct tx_completion){ .status = earlier });
	settle(feed, &feed->owners[feed_index(feed, completion->id)], *completion);
	feed->tail = completion->id + 1;
	if (feed->tail == feed->staged)
		feed->origin = feed->tail;
}

bool feed_reap(struct feed *feed)
{
	const uint64_t old_tail = feed->tail;
	struct tx_completion completions[REAP_BATCH];
	int count;

	do {
		count = feed->inner->ops->poll_send(feed->inner, completions, REAP_BATCH);
		for (int i = 0; i < count; i++)
			retire(feed, &completions[i]);
	} while (count == REAP_BATCH);
	if (count < 0)
		feed->error = count;
	return feed->tail != old_tail;
}

void feed_abandon(struct feed *feed)
{
	for (; feed->tail != feed->staged; feed->tail++)
		if (feed->owners[feed_index(feed, feed->tail)].packet)
			delay_line_release(feed->line,
					   feed->owners[feed_index(feed, feed->tail)].packet);
	feed->posted = feed->staged;
	feed->error = 0;
}
