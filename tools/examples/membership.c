/*
 * Heartbeats and membership over multicast, in the application's own libev loop.
 *
 *   membership 127.0.0.1 239.1.2.3:7100 alice
 *
 * Each member announces its name to the group and prints who joins, leaves or is lost. Ctrl-C or
 * SIGTERM says goodbye and ends it.
 */
#include <ev.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <udgram.h>

#define MEMBERS_MAX 64
#define NAME_SIZE 32
#define BEAT_SECONDS 0.1
#define BEATS_UNTIL_LOST 20

enum beat_kind {
	BEAT_ALIVE = 'A',
	BEAT_GOODBYE = 'G'
};

struct beat {
	char kind;
	char name[NAME_SIZE];
};

struct member {
	char name[NAME_SIZE]; /* empty in a free slot */
	unsigned missed_beats;
};

struct service {
	struct ev_loop *loop;
	struct udg_endpoint *endpoint;
	udg_peer_id group;
	struct beat beat;
	ev_timer beat_timer;
	bool local_fault;
	int exit_status;
	struct member members[MEMBERS_MAX];
};

static struct member *member_find(struct service *service, const char *name)
{
	for (size_t i = 0; i < MEMBERS_MAX; i++) {
		if (strcmp(service->members[i].name, name) == 0)
			return &service->members[i];
	}
	return NULL;
}

static void member_remove(struct member *member, const char *how)
{
	printf("%s %s\n", member->name, how);
	member->name[0] = '\0';
}

static void on_receive(struct udg_endpoint *endpoint, const struct udg_incoming *message,
		       void *user)
{
	struct service *service = user;
	struct beat beat;

	(void)endpoint;
	if (message->group != service->group || message->length != sizeof(beat))
		return;
	memcpy(&beat, message->data, sizeof(beat));
	if (beat.name[0] == '\0' || beat.name[NAME_SIZE - 1] != '\0')
		return;

	struct member *member = member_find(service, beat.name);
	if (!member && beat.kind == BEAT_ALIVE) {
		member = member_find(service, "");
		if (member) {
			memcpy(member->name, beat.name, NAME_SIZE);
			printf("%s joined\n", member->name);
		}
	}
	if (member && beat.kind == BEAT_GOODBYE)
		member_remove(member, "left");
	else if (member)
		member->missed_beats = 0;
}

static void on_event(struct udg_endpoint *endpoint, const struct udg_event *event, void *user)
{
	struct service *service = user;

	(void)endpoint;
	switch (event->type) {
	case UDG_EVENT_FAULT:
		service->local_fault = true;
		break;
	case UDG_EVENT_RECOVERED:
		service->local_fault = false;
		printf("recovered from %s by %s\n", udg_cause_name(event->cause),
		       udg_step_name(event->step));
		break;
	case UDG_EVENT_PEER_UNREACHABLE:
		fprintf(stderr, "membership: %s\n", event->message);
		service->exit_status = 1;
		ev_break(service->loop, EVBREAK_ALL);
		break;
	case UDG_EVENT_FLUSHED:
		ev_break(service->loop, EVBREAK_ALL);
		break;
	default:
		break;
	}
}

static void send_beat(struct service *service)
{
	/* A beat that finds the queue full is not worth keeping: the next says the same. */
	(void)udg_send(service->endpoint, service->group, &service->beat, sizeof(service->beat), 0);
}

static void on_beat_timer(struct ev_loop *loop, ev_timer *timer, int events)
{
	struct service *service = timer->data;

	(void)loop;
	(void)events;
	send_beat(service);

	/* While the trouble is on this machine, silence says nothing about the others. */
	if (service->local_fault)
		return;
	for (size_t i = 0; i < MEMBERS_MAX; i++) {
		struct member *member = &service->members[i];

		if (member->name[0] != '\0' && ++member->missed_beats > BEATS_UNTIL_LOST)
			member_remove(member, "lost");
	}
}

static void on_signal(struct ev_loop *loop, ev_signal *watcher, int events)
{
	struct service *service = watcher->data;

	(void)events;
	ev_timer_stop(loop, &service->beat_timer);
	service->beat.kind = BEAT_GOODBYE;
	send_beat(service);
	if (udg_flush_start(service->endpoint, 1000) < 0)
		ev_break(loop, EVBREAK_ALL);
}

static void run(struct service *service)
{
	ev_signal interrupt = { .data = service };
	ev_signal terminate = { .data = service };

	ev_signal_init(&interrupt, on_signal, SIGINT);
	ev_signal_init(&terminate, on_signal, SIGTERM);
	ev_signal_start(service->loop, &interrupt);
	ev_signal_start(service->loop, &terminate);
	ev_timer_init(&service->beat_timer, on_beat_timer, 0, BEAT_SECONDS);
	service->beat_timer.data = service;
	ev_timer_start(service->loop, &service->beat_timer);
	ev_run(service->loop, 0);
	ev_signal_stop(service->loop, &interrupt);
	ev_signal_stop(service->loop, &terminate);
}

int main(int argc, char **argv)
{
	if (argc != 4 || argv[3][0] == '\0' || strlen(argv[3]) >= NAME_SIZE) {
		fputs("usage: membership LOCAL_ADDRESS GROUP:PORT NAME (1 to 31 bytes)\n", stderr);
		return 2;
	}
	setvbuf(stdout, NULL, _IOLBF, 0);

	struct service service = { .loop = EV_DEFAULT, .beat.kind = BEAT_ALIVE };
	snprintf(service.beat.name, NAME_SIZE, "%s", argv[3]);

	const struct udg_config config = {
		.size = sizeof(config),
		.bind = argv[1],
		.loop = service.loop,
		.user = &service,
		.on_receive = on_receive,
		.on_event = on_event,
	};
	struct udg_error error;
	if (udg_open(&config, &service.endpoint, &error) < 0) {
		fprintf(stderr, "membership: %s\n", error.message);
		return 1;
	}

	if (udg_group_join(service.endpoint, argv[2], 0, &service.group) == 0) {
		run(&service);
	} else {
		fprintf(stderr, "membership: %s\n", udg_last_error(service.endpoint));
		service.exit_status = 1;
	}
	udg_close(service.endpoint);
	return service.exit_status;
}
