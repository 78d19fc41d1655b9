/* echo STOP_FILE: sends each message back, until that file exists. */
#include "tests/verbs/real/echo.h"

#include <stdio.h>
#include <stdlib.h>
#include <udgram.h>
#include <unistd.h>

#define KILLED_STATUS 9

static void on_receive(struct udg_endpoint *endpoint, const struct udg_incoming *message,
		       void *user)
{
	(void)user;
	if (message->length == ECHO_FATAL_LENGTH)
		_exit(KILLED_STATUS);
	/* With no room the echo is lost, as it might have been on the way. */
	udg_send(endpoint, message->peer, message->data, message->length, 0);
}

int main(int argc, char **argv)
{
	char bind[16];
	const struct udg_config config = { .size = sizeof(config),
					   .backend = UDG_BACKEND_VERBS,
					   .bind = bind,
					   .on_receive = on_receive };
	struct udg_endpoint *endpoint;
	struct udg_error error;

	snprintf(bind, sizeof(bind), ":%d", ECHO_PORT);
	if (argc != 2 || udg_open(&config, &endpoint, &error) < 0) {
		fprintf(stderr, "echo: %s\n", argc == 2 ? error.message : "name a stop file");
		return EXIT_FAILURE;
	}
	while (udg_process(endpoint, 100) > 0 || access(argv[1], F_OK) != 0)
		continue;
	udg_close(endpoint);
	return EXIT_SUCCESS;
}
