/* Prints each datagram until one says "quit":  receiver 127.0.0.1:7000 */
#include <stdio.h>
#include <string.h>
#include <udgram.h>

static void on_receive(struct udg_endpoint *endpoint, const struct udg_incoming *message, void *out)
{
	fprintf(out, "%.*s\n", (int)message->length, (const char *)message->data);
	fflush(out);
	if (message->length == 4 && memcmp(message->data, "quit", 4) == 0)
		udg_stop(endpoint);
}

int main(int argc, char **argv)
{
	if (argc != 2) {
		fputs("usage: receiver LOCAL_ADDRESS:PORT\n", stderr);
		return 2;
	}
	const struct udg_config config = {
		.size = sizeof(config), .bind = argv[1], .on_receive = on_receive, .user = stdout
	};
	struct udg_endpoint *endpoint;
	struct udg_error error;
	if (udg_open(&config, &endpoint, &error) < 0) {
		fprintf(stderr, "receiver: %s\n", error.message);
		return 1;
	}

	struct udg_info info = { .size = sizeof(info) };
	udg_info_get(endpoint, &info);
	fprintf(stderr, "listening on %s (%s)\n", info.address, udg_backend_name(info.backend));
	const int result = udg_run(endpoint);
	udg_close(endpoint);
	return result < 0;
}
