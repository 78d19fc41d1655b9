/* Helper threads: their CPUs and policy do not follow the thread that happens to start them. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "poller/thread.h"
#include "tests/support/test.h"
#include "transport/support/clock.h"
#include "transport/support/util.h"

/* Less than the time after which the kernel throttles a real-time thread. */
#define SPIN_LIMIT_NS (800 * NS_PER_MS)

/* A caller pins itself to one CPU, starts a helper, and busy-polls until that has run. */
struct trial {
	bool is_real_time;
	bool forbids_affinity;
	bool forbids_policy;

	bool was_possible;
	int result;
	bool ran_in_time;
	atomic_bool has_run;
	int helper_policy;
	cpu_set_t helper_cpus;
};

static cpu_set_t current_cpus(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	(void)sched_getaffinity(0, sizeof(cpus), &cpus);
	return cpus;
}

static bool pin_to_one_cpu(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET((size_t)sched_getcpu(), &cpus);
	return sched_setaffinity(0, sizeof(cpus), &cpus) == 0;
}

/* As a container's profile would, for this thread and those that it starts. */
static bool forbid(uint32_t call)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog program = { ARRAY_SIZE(filter), filter };

	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
	       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

static void *help(void *argument)
{
	struct trial *trial = argument;

	trial->helper_policy = sched_getscheduler(0);
	trial->helper_cpus = current_cpus();
	trial->has_run = true;
	return NULL;
}

static void *call(void *argument)
{
	const struct sched_param priority = { .sched_priority = 1 };
	const struct clock clock = { 0 };
	struct trial *trial = argument;
	pthread_t helper;

	trial->was_possible =
		pin_to_one_cpu() &&
		(!trial->is_real_time || sched_setscheduler(0, SCHED_FIFO, &priority) == 0) &&
		(!trial->forbids_affinity || forbid(SYS_sched_setaffinity)) &&
		(!trial->forbids_policy || forbid(SYS_sched_setscheduler));
	if (!trial->was_possible || (trial->result = thread_start(&helper, help, trial)) < 0)
		return NULL;
	if (trial->is_real_time && !trial->forbids_policy)
		for (const uint64_t end_ns = clock_now(clock) + SPIN_LIMIT_NS;
		     !trial->ran_in_time && clock_now(clock) < end_ns;)
			trial->ran_in_time = trial->has_run;
	pthread_join(helper, NULL);
	return NULL;
}

/* Returns false if this user may not set the trial up. */
static bool run(struct trial *trial)
{
	pthread_t caller;

	CHECK_EQ(pthread_create(&caller, NULL, call, trial), 0);
	pthread_join(caller, NULL);
	CHECK_EQ(trial->result, 0);
	if (!trial->was_possible)
		puts("skipped: it needs SCHED_FIFO or seccomp");
	return trial->was_possible;
}

TEST(a_helper_runs_on_the_cpus_that_the_process_started_with)
{
	const cpu_set_t at_start = current_cpus();
	struct trial trial = { 0 };

	CHECK(run(&trial));
	CHECK(CPU_EQUAL(&trial.helper_cpus, &at_start));
}

TEST(a_spinning_real_time_caller_does_not_starve_its_helper)
{
	const cpu_set_t at_start = current_cpus();
	struct trial trial = { .is_real_time = true };

	if (!run(&trial))
		return;
	CHECK(trial.ran_in_time);
	CHECK(trial.helper_policy == SCHED_OTHER || CPU_COUNT(&at_start) == 1);
}

TEST(a_spinning_caller_does_not_starve_a_helper_that_cannot_leave_its_cpu)
{
	struct trial trial = { .is_real_time = true, .forbids_affinity = true };

	if (run(&trial))
		CHECK(trial.ran_in_time);
}

TEST(a_helper_starts_where_the_calls_are_forbidden)
{
	struct trial trial = { .is_real_time = true,
			       .forbids_affinity = true,
			       .forbids_policy = true };

	if (run(&trial))
		CHECK(trial.has_run);
}

TEST(the_same_holds_in_a_process_that_was_started_on_one_cpu)
{
	const pid_t child = fork();
	int status;

	if (child == 0) {
		if (pin_to_one_cpu())
			execl("/proc/self/exe", "base_thread", "helper", (char *)NULL);
		_exit(1);
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
}
