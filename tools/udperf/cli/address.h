/* Which local address carries the data. It need not be on the network that carries control. */
#ifndef UDPERF_CLI_ADDRESS_H
#define UDPERF_CLI_ADDRESS_H

#include "tools/udperf/cli/options.h"

bool host_is_loopback(const char *numeric);
bool host_is_wildcard(const char *numeric);

/* An endpoint that is bound to the wildcard has to be named by some real `host`. */
void address_name_wildcard(struct udg_info *info, const char *host);

struct data_hosts {
	char udp[HOST_CAPACITY];
	char verbs[HOST_CAPACITY];	    /* empty, which is the wildcard, if the port has none */
	char port[UDG_DEVICE_NAME_MAX + 8]; /* that port, as `rails` names it */
	bool has_rdma;			    /* `auto` would choose verbs here */
};

/*
 * --bind decides, if it was given. Otherwise udp takes `control_host`, the numeric local address
 * of the control connection; so does verbs if a port serves it, or else the first active port
 * that suits -d and -i lends its own.
 */
void data_hosts_find(struct data_hosts *hosts, const struct options *options,
		     const char *control_host);

/* The one to bind, for the back end and the rails in `options`. */
const char *data_hosts_choose(const struct data_hosts *hosts, const struct options *options);

#endif
