/* The UDGRAM_ variables. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/test.h"
#include "transport/settings/rail_plan.h"

static struct settings settings;
static struct udg_error error;
static char logged[4096];

static void keep_line(enum udg_log_level level, const char *component, const char *line, void *user)
{
	const size_t used = strlen(logged);

	(void)level;
	(void)component;
	(void)user;
	(void)snprintf(logged + used, sizeof(logged) - used, "%s\n", line);
}

/* Loads `config` with `variables` as the whole environment. */
static int load_with(struct udg_config config, char **variables)
{
	char **saved = environ;
	struct log log;
	int result;

	config.size = sizeof(config);
	config.on_log = keep_line;
	logged[0] = '\0';
	environ = variables;
	result = settings_load(&settings, &config, (struct clock){ 0 }, &log, &error);
	environ = saved;
	return result;
}

#define CONFIG(...) ((struct udg_config){ __VA_ARGS__ })
#define LOAD(config, ...) load_with(config, (char *[]){ (char[]){ "HOME=/" }, __VA_ARGS__, NULL })
#define SET(text) ((char[]){ "UDGRAM_" text })

TEST(a_variable_overrides_the_program_and_is_logged)
{
	CHECK_EQ(LOAD(CONFIG(.peer_timeout_ms = 500, .flags = UDG_NO_SRQ, .device = "mlx5_0"),
		      SET("PEER_TIMEOUT_MS=10s"), SET("NO_SRQ=0"), SET("DEVICE= mlx5_1 "),
		      SET("GID_INDEX=0"), SET("RX_DEPTH=64")),
		 0);
	CHECK_EQ(settings.config.peer_timeout_ms, 10000);
	CHECK_EQ(settings.device.flags, UDG_USE_GID_INDEX);
	CHECK_EQ(strcmp(settings.device.name, "mlx5_1"), 0);
	CHECK(settings.arena.rx_depth_fixed && !settings.arena.tx_depth_fixed);
	CHECK_CONTAINS(logged, "UDGRAM_PEER_TIMEOUT_MS sets peer_timeout_ms to 10 s, in place of "
			       "the program's 500 ms");
}

TEST(an_empty_variable_is_unset_and_default_undoes_the_program)
{
	CHECK_EQ(LOAD(CONFIG(.tx_depth = 8), SET("TX_DEPTH= "), SET("DEVICE=")), 0);
	CHECK_EQ(settings.config.tx_depth, 8);
	CHECK_EQ(settings.config.control_timeout_ms, 2000);
	CHECK_EQ(strlen(logged), 0);
	CHECK_EQ(LOAD(CONFIG(.tx_depth = 8), SET("TX_DEPTH=default")), 0);
	CHECK_EQ(settings.config.tx_depth, 128);
}

TEST(a_bad_value_fails_and_names_its_variable)
{
	CHECK_EQ(LOAD(CONFIG(0), SET("TX_DEPTH=lots")), -EINVAL);
	CHECK_CONTAINS(error.message, "UDGRAM_TX_DEPTH is \"lots\"; give a whole number from 4 to");
	CHECK_EQ(LOAD(CONFIG(0), SET("LOG=loud")), -EINVAL);
	CHECK_CONTAINS(error.message, "UDGRAM_LOG");
}

TEST(a_variable_never_fails_by_contradicting_the_program)
{
	CHECK_EQ(LOAD(CONFIG(.device = "mlx5_0"), SET("BACKEND=udp")), 0);
	CHECK(settings.device.backend == UDG_BACKEND_UDP && !settings.device.name[0]);
	CHECK_CONTAINS(logged, "device (mlx5_0) is ignored");
	CHECK_EQ(LOAD(CONFIG(.backend = UDG_BACKEND_UDP), SET("DEVICE=mlx5_0")), 0);
	CHECK_CONTAINS(logged, "device (mlx5_0) is ignored");
	CHECK_EQ(LOAD(CONFIG(.flags = UDG_RAW), SET("COALESCE=1"), SET("QKEY=0x11")), 0);
	CHECK(settings.config.flags == UDG_RAW && settings.device.qkey == 0x11);
	CHECK_EQ(LOAD(CONFIG(0), SET("COALESCE=1"), SET("QKEY=0x11")), 0);
	CHECK(settings.config.flags == UDG_COALESCE && settings.device.qkey == 0);
}

TEST(the_program_cannot_defeat_a_variable_through_another_setting)
{
	CHECK_EQ(LOAD(CONFIG(.flags = UDG_USE_PKEY_INDEX | UDG_NO_INLINE, .pkey_index = 2),
		      SET("PKEY=0x8001"), SET("INLINE_SIZE=64")),
		 0);
	CHECK_EQ(settings.device.flags, 0);
	CHECK_EQ(settings.device.pkey, 0x8001);
	CHECK_EQ(settings.config.inline_size, 64);
	CHECK_EQ(LOAD(CONFIG(.pkey = 0x8001), SET("PKEY_INDEX=3")), 0);
	CHECK(settings.device.pkey == 0 && settings.device.pkey_index == 3);
}

TEST(an_unknown_name_is_warned_of_once_with_the_nearest)
{
	CHECK_EQ(LOAD(CONFIG(.log = "off"), SET("PEER_TIMEOUT=1"), SET("FAULTS=x")), 0);
	CHECK_EQ(LOAD(CONFIG(0), SET("PEER_TIMEOUT=1"), SET("FAULTS=x")), 0);
	CHECK_CONTAINS(
		logged,
		"UDGRAM_PEER_TIMEOUT is not a setting; the nearest is UDGRAM_PEER_TIMEOUT_MS");
	CHECK_CONTAINS(logged, "the nearest is UDGRAM_FAULT\n");
	CHECK_EQ(LOAD(CONFIG(0), SET("PEER_TIMEOUT=1"), SET("FAULTS=x")), 0);
	CHECK_EQ(strlen(logged), 0);
	CHECK_EQ(LOAD(CONFIG(0), SET("mtu=512")), 0);
	CHECK_CONTAINS(logged, "the nearest is UDGRAM_MTU");
}

TEST(the_projects_own_variables_draw_no_warning)
{
	CHECK_EQ(LOAD(CONFIG(0), SET("TEST_DEVICE=x"), SET("SIM_TRACE=1"), SET("GUEST_KERNEL=x"),
		      SET("LOG=debug"), SET("FAULT=drop=1%"), SET("FAULT_SEED=2")),
		 0);
	CHECK_EQ(strlen(logged), 0);
	CHECK_EQ(load_with(CONFIG(0), NULL), 0);
}

/* The kernel marks an exec() as set-user-ID whenever the real and effective ids differ. */
TEST(a_set_user_id_program_ignores_them_all)
{
	int status;
	pid_t child;

	if (getauxval(AT_SECURE)) {
		const int result =
			LOAD(CONFIG(0), SET("TX_DEPTH=lots"), SET("LOG=loud"), SET("TYPO=1"));

		/* LeakSanitizer, which runs in exit(), cannot trace such a process. */
		_exit(result != 0 || logged[0]);
	}
	if (geteuid() != 0) {
		puts("skipped: it needs root");
		return;
	}
	child = fork();
	if (child == 0) {
		if (setregid(65534, 0) != 0)
			_exit(0); /* this user namespace has no second group */
		execl("/proc/self/exe", "settings", "set_user_id", (char *)NULL);
		_exit(1);
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
}

static int plan_with(struct udg_config config, char **variables, struct rail_plan *plan)
{
	char **saved = environ;
	struct log log;
	int result;

	config.size = sizeof(config);
	config.on_log = keep_line;
	environ = variables;
	result = settings_load(&settings, &config, (struct clock){ 0 }, &log, &error);
	if (result == 0)
		result = rail_plan_make(plan, &settings, &log, &error);
	environ = saved;
	return result;
}

TEST(a_variable_overrules_the_programs_rails_and_is_named_if_it_is_bad)
{
	const struct udg_config config = { .rails = "mlx5_0,udp" };
	struct rail_plan plan = { 0 };

	CHECK_EQ(plan_with(config, (char *[]){ "UDGRAM_DEVICE=mlx5_1", NULL }, &plan), 0);
	CHECK(plan.is_default && strcmp(plan.devices[0].name, "mlx5_1") == 0);
	CHECK_EQ(plan_with(config, (char *[]){ "UDGRAM_NO_UDP_LISTENER=1", NULL }, &plan), 0);
	CHECK(plan.count == 1 && plan.devices[0].backend == UDG_BACKEND_VERBS);
	CHECK_EQ(plan_with((struct udg_config){ .rails = "mlx5_0" },
			   (char *[]){ "UDGRAM_BACKEND=udp", NULL }, &plan),
		 0);
	CHECK(plan.is_default && plan.devices[0].backend == UDG_BACKEND_UDP);
	CHECK_EQ(plan_with(config, (char *[]){ "UDGRAM_RAILS=a:b", NULL }, &plan), -EINVAL);
	CHECK_CONTAINS(error.message, "UDGRAM_RAILS has");
}
