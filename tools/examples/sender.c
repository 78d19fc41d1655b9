/* Sends one datagram:  sender 127.0.0.1 127.0.0.1:7000 hello */
#include <stdio.h>
#include <string.h>
#include <udgram.h>

int main(int argc, char **argv)
{
	if (argc != 4) {
		fputs("usage: sender LOCAL_ADDRESS HOST:PORT TEXT\n", stderr);
		return 2;
	}
	const struct udg_config config = { .size = sizeof(config), .bind = argv[1] };
	struct udg_stats stats = { .size = sizeof(stats) };
	struct udg_endpoint *endpoint;
	struct udg_error error;
	udg_peer_id peer;

	if (udg_open(&config, &endpoint, &error) < 0) {
		fprintf(stderr, "sender: %s\n", error.message);
		return 1;
	}
	if (udg_peer_add(endpoint, argv[2], &peer) < 0 ||
	    udg_send(endpoint, peer, argv[3], strlen(argv[3]), 0) < 0 ||
	    udg_flush(endpoint, 10000) < 0 || udg_stats_get(endpoint, &stats) < 0)
		fprintf(stderr, "sender: %s\n", udg_last_error(endpoint));
	else if (stats.tx_ok == 0)
		fprintf(stderr, "sender: the message to %s did not get through\n", argv[2]);
	udg_close(endpoint);
	return stats.tx_ok == 0;
}
