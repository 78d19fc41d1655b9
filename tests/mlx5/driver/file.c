#include "tests/mlx5/driver/file.h"

#include <errno.h>
#include <pthread.h>
#include <rdma/mlx5-abi.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "tests/mlx5/adapter/engine.h"
#include "tests/mlx5/adapter/events.h"
#include "tests/mlx5/adapter/memory.h"
#include "tests/mlx5/adapter/teardown.h"
#include "tests/mlx5/driver/handlers.h"
#include "tests/mlx5/fabric/fault.h"

enum command_class {
	KERNEL_ONLY, /* goes on working while the firmware hangs */
	FIRMWARE,
	FIRMWARE_AFTER_SENDS, /* its result depends on what has been sent */
};

static const struct command {
	handler *handle;
	enum command_class class;
} commands[] = {
	[IB_USER_VERBS_CMD_GET_CONTEXT] = { handle_get_context, FIRMWARE },
	[IB_USER_VERBS_CMD_QUERY_DEVICE] = { handle_query_device, KERNEL_ONLY },
	[IB_USER_VERBS_CMD_QUERY_PORT] = { handle_query_port, FIRMWARE },
	[IB_USER_VERBS_CMD_ALLOC_PD] = { handle_alloc_pd, FIRMWARE },
	[IB_USER_VERBS_CMD_DEALLOC_PD] = { handle_dealloc_pd, FIRMWARE },
	[IB_USER_VERBS_CMD_CREATE_AH] = { handle_create_ah, KERNEL_ONLY },
	[IB_USER_VERBS_CMD_DESTROY_AH] = { handle_destroy_ah, KERNEL_ONLY },
	[IB_USER_VERBS_CMD_REG_MR] = { handle_reg_mr, FIRMWARE },
	[IB_USER_VERBS_CMD_DEREG_MR] = { handle_dereg_mr, FIRMWARE },
	[IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL] = { handle_create_channel, KERNEL_ONLY },
	[IB_USER_VERBS_CMD_CREATE_CQ] = { handle_create_cq, FIRMWARE },
	[IB_USER_VERBS_CMD_DESTROY_CQ] = { handle_destroy_cq, FIRMWARE },
	[IB_USER_VERBS_CMD_CREATE_QP] = { handle_create_qp, FIRMWARE_AFTER_SENDS },
	[IB_USER_VERBS_CMD_QUERY_QP] = { handle_query_qp, FIRMWARE_AFTER_SENDS },
	[IB_USER_VERBS_CMD_MODIFY_QP] = { handle_modify_qp, FIRMWARE_AFTER_SENDS },
	[IB_USER_VERBS_CMD_DESTROY_QP] = { handle_destroy_qp, FIRMWARE_AFTER_SENDS },
	[IB_USER_VERBS_CMD_CREATE_SRQ] = { handle_create_srq, FIRMWARE },
	[IB_USER_VERBS_CMD_MODIFY_SRQ] = { handle_modify_srq, FIRMWARE },
	[IB_USER_VERBS_CMD_QUERY_SRQ] = { handle_query_srq, FIRMWARE },
	[IB_USER_VERBS_CMD_DESTROY_SRQ] = { handle_destroy_srq, FIRMWARE },
};

static struct context *_Atomic contexts[MAX_DESCRIPTORS];
static atomic_int open_count;

static void wait_for_firmware(void)
{
	const struct timespec pause = { .tv_nsec = NS_PER_MS };

	for (fault_cause_due(); fabric_now_ns() < fabric->nodes[this_node].hung_until_ns;
	     fault_cause_due())
		nanosleep(&pause, NULL);
}

/* The kernel refuses commands that a child writes to its parent's descriptor. */
static void after_fork_in_child(void)
{
	engine_forget();
	events_disown();
	objects_for_each(struct context, context, OBJECT_CONTEXT)
		teardown_context(context, EACCES);
	engine_unlock();
}

static void watch_for_fork(void)
{
	pthread_atfork(engine_lock, engine_unlock, after_fork_in_child);
}

/* An adapter would have sent what was posted just before exit(). */
__attribute__((destructor)) static void finish_sends(void)
{
	if (!open_count || engine_is_held())
		return;
	engine_lock();
	engine_catch_up();
	engine_unlock();
}

bool file_device_exists(void)
{
	if (!fabric_attach())
		return false;
	fault_cause_due();
	return !fabric->nodes[this_node].gone;
}

bool file_is_ours(int fd)
{
	return fd >= 0 && fd < MAX_DESCRIPTORS && contexts[fd];
}

static int create_context(int fd)
{
	struct context *context;

	if (!engine_start())
		return EAGAIN;
	if (fabric->nodes[this_node].gone)
		return ENOENT;
	context = object_create(OBJECT_CONTEXT, NULL, sizeof(*context));
	if (!context)
		return ENOMEM;
	context->async_fd = -1;
	contexts[fd] = context;
	open_count++;
	return 0;
}

int file_open(int fd)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int error;

	if (fd >= MAX_DESCRIPTORS)
		return EMFILE;
	if (!file_device_exists())
		return ENOENT;
	pthread_once(&once, watch_for_fork);
	engine_lock();
	error = create_context(fd);
	engine_unlock();
	return error;
}

int file_command(int fd, const void *bytes)
{
	const struct ib_uverbs_cmd_hdr *header = bytes;
	struct context *context = contexts[fd];
	const struct command *command;
	void *response = NULL;
	int error;

	/* libibverbs falls back from an extended command to a plain one where it can. */
	if (header->command >= sizeof(commands) / sizeof(commands[0]) ||
	    !commands[header->command].handle)
		return EOPNOTSUPP;
	command = &commands[header->command];
	if (header->out_words) {
		memcpy(&response, header + 1, sizeof(response));
		memset(response, 0, (size_t)header->out_words * 4);
	}
	if (command->class != KERNEL_ONLY)
		wait_for_firmware();
	engine_lock();
	if (command->class == FIRMWARE_AFTER_SENDS)
		engine_catch_up();
	error = context->error ? context->error : command->handle(context, header + 1, response);
	engine_unlock();
	return error;
}

void file_close(int fd)
{
	struct context *context = contexts[fd];

	wait_for_firmware();
	engine_lock();
	teardown_context(context, EBADF);
	events_hang_up(context);
	object_free(&context->object);
	contexts[fd] = NULL;
	open_count--;
	engine_unlock();
}

int file_map(int fd, off_t offset, void *page)
{
	const uint64_t code = (uint64_t)offset / (uint64_t)getpagesize();
	const uint64_t kind = code >> 8;
	const uint64_t first = kind == MLX5_IB_MMAP_ALLOC_WC ? STATIC_BFREGS / BFREGS_PER_PAGE : 0;
	const uint64_t index = first + (code & 0xff);
	struct context *context = contexts[fd];
	int error;

	if (kind != MLX5_IB_MMAP_REGULAR_PAGE && kind != MLX5_IB_MMAP_NC_PAGE &&
	    kind != MLX5_IB_MMAP_ALLOC_WC)
		return EINVAL;
	if (index >= BFREGS / BFREGS_PER_PAGE)
		return ENOMEM;
	engine_lock();
	error = context->error;
	if (!error)
		context->doorbell_pages[index] = page;
	engine_unlock();
	return error;
}

void file_unmapping(const void *start, size_t length)
{
	const uintptr_t from = (uintptr_t)start, page_bytes = (uintptr_t)getpagesize();

	if (!open_count || engine_is_held())
		return;
	engine_lock();
	memory_unmapping(from, from + (length + page_bytes - 1) / page_bytes * page_bytes);
	objects_for_each(struct context, context, OBJECT_CONTEXT)
		for (size_t i = 0; i < BFREGS / BFREGS_PER_PAGE; i++)
			if (start && context->doorbell_pages[i] == start) {
				engine_catch_up();
				context->doorbell_pages[i] = NULL;
			}
	engine_unlock();
}
