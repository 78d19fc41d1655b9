#include "transport/endpoint/notices.h"

#include <stdio.h>

#include "transport/peer/contact.h"

int notices_watch_rail(struct udg_endpoint *endpoint, const struct rail *rail)
{
	int result;

	if (!endpoint->poller)
		return 0;
	result = poller_watch(endpoint->poller, POLLER_SOURCE_WAKE, rail_wake_fd(rail));
	if (result < 0)
		return result;
	return poller_watch(endpoint->poller, POLLER_SOURCE_EVENTS, rail_event_fd(rail));
}

static void hear(struct rail_listener *listener, const struct rail_notice *notice)
{
	struct rail *rail = container_of(listener, struct rail, listener);
	struct udg_endpoint *endpoint = listener->context;
	struct peers *peers = &endpoint->peers;
	struct peer *peer = peer_table_get(&peers->table, notice->tag);

	switch (notice->type) {
	case RAIL_DESCRIPTORS:
		/* A device that cannot be watched is of no use, so it is opened again. */
		if (notices_watch_rail(endpoint, rail) < 0)
			rail_give_up_device(rail);
		break;
	case RAIL_UNSENT:
		tx_scheduler_take_back(&endpoint->messages.scheduler, peer, notice->packet);
		break;
	case RAIL_NAME_WANTED:
		(void)snprintf(notice->name, UDG_ADDRESS_MAX, "%.*s", UDG_ADDRESS_MAX - 1,
			       peer ? peer_text(peer).text : "a removed peer");
		break;
	case RAIL_RESOLVED:
		search_resolved(peers, notice);
		break;
	case RAIL_AH_CREATED:
		search_ah_created(peers, notice);
		break;
	case RAIL_CONTROL_LOST:
		if (peer)
			peer_introduce(peers, peer);
		break;
	case RAIL_AHS_INVALID:
		contact_drop_paths(peers);
		break;
	case RAIL_MOVED:
		contact_announce(peers, notice->ahs_are_stale);
		break;
	}
}

struct rail_listener notices_listener(struct udg_endpoint *endpoint)
{
	return (struct rail_listener){ .hear = hear, .context = endpoint };
}
