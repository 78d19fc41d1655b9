#include "tests/mlx5/control/sysfs.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "tests/mlx5/fabric/address.h"
#include "tests/mlx5/fabric/fabric.h"

#define DEVICE "infiniband/mlx5_0/"

struct tree {
	const char *folder;
	uint32_t node;
	bool failed;
};

static void put(struct tree *tree, const char *name, const char *text)
{
	char path[PATH_MAX];
	FILE *file;

	if (tree->failed)
		return;
	snprintf(path, sizeof(path), "%s/node%u/class/%s", tree->folder, tree->node, name);
	for (char *slash = path + strlen(tree->folder); (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path, 0755);
		*slash = '/';
	}
	file = fopen(path, "w");
	if (file)
		fprintf(file, "%s\n", text);
	tree->failed = !file || fclose(file) != 0;
	if (tree->failed)
		fprintf(stderr, "mlx5-ctl: cannot write %s: %s\n", path, strerror(errno));
}

static void put_entry(struct tree *tree, uint32_t port, const char *table, uint32_t index,
		      const char *text)
{
	char name[128];

	snprintf(name, sizeof(name), DEVICE "ports/%u/%s/%u", port, table, index);
	put(tree, name, text);
}

/* Writes groups of four digits with colons between them. */
static void format_groups(char *text, const uint8_t *bytes, size_t length)
{
	for (size_t i = 0; i < length; i += 2)
		text += sprintf(text, "%s%02x%02x", i ? ":" : "", bytes[i], bytes[i + 1]);
}

static void put_port(struct tree *tree, uint32_t port)
{
	uint8_t gid[GID_BYTES];
	char text[64];

	for (uint32_t i = 0; i < GID_TABLE_SIZE; i++) {
		const enum gid_type type = address_gid(tree->node, port, i, gid);

		format_groups(text, gid, sizeof(gid));
		put_entry(tree, port, "gids", i, text);
		/* Reading an empty entry's type fails in a way that libibverbs takes for v1. */
		put_entry(tree, port, "gid_attrs/types", i,
			  type == GID_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1");
		if (type == GID_ROCE_V1 || type == GID_ROCE_V2)
			put_entry(tree, port, "gid_attrs/ndevs", i, "lo");
	}
	for (uint32_t i = 0; i < address_pkey_count(port); i++) {
		snprintf(text, sizeof(text), "0x%04x", address_pkey(i));
		put_entry(tree, port, "pkeys", i, text);
	}
}

bool sysfs_write(const char *folder)
{
	struct tree tree = { .folder = folder };

	for (; tree.node < MAX_NODES; tree.node++) {
		const uint64_t guid = htobe64(address_guid(tree.node, 0));
		char text[32];

		put(&tree, "infiniband_verbs/abi_version", "6");
		put(&tree, "infiniband_verbs/uverbs0/ibdev", "mlx5_0");
		put(&tree, "infiniband_verbs/uverbs0/abi_version", "1");
		/* With no device number, libibverbs accepts any character device. */
		put(&tree, "infiniband_verbs/uverbs0/dev", "0:0");
		put(&tree, DEVICE "device/modalias",
		    "pci:v000015B3d00001017sv000015B3sd00000007bc02sc07i00");
		put(&tree, DEVICE "node_type", "1: CA");
		put(&tree, DEVICE "board_id", "udgram-model");
		format_groups(text, (const uint8_t *)&guid, sizeof(guid));
		put(&tree, DEVICE "node_guid", text);
		for (uint32_t port = 1; fabric_has_port(port); port++)
			put_port(&tree, port);
	}
	return !tree.failed;
}
