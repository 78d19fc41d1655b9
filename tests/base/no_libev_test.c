/* Linked to libudgram.so alone, as a program that has no use for libev would be. */
#include <dlfcn.h>
#include <errno.h>
#include <udgram.h>

#include "tests/support/test.h"

static const struct udg_config on_loopback = { .size = sizeof(on_loopback),
					       .backend = UDG_BACKEND_UDP,
					       .bind = "127.0.0.1" };

TEST(the_library_runs_without_putting_libev_in_front_of_libevent)
{
	struct udg_endpoint *endpoint;

	CHECK_EQ(udg_open(&on_loopback, &endpoint, NULL), 0);
	CHECK(udg_process(endpoint, 0) >= 0);
	udg_close(endpoint);
	CHECK(!dlsym(RTLD_DEFAULT, "event_add") && !dlsym(RTLD_DEFAULT, "ev_run"));
}

TEST(a_loop_from_a_libev_that_cannot_be_seen_is_refused_with_the_remedy)
{
	struct udg_config config = on_loopback;
	struct udg_endpoint *endpoint;
	struct udg_error error;

	config.loop = (struct ev_loop *)&config;
	CHECK_EQ(udg_open(&config, &endpoint, &error), -ELIBACC);
	CHECK_CONTAINS(error.message, "link the program with -lev");
}
