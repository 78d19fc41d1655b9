/* The hosts file of udperf mesh. */
#include "tools/udperf/mesh/hosts.h"
#include "tests/fuzz/fuzz.h"

#define FIRST_PORT 65000 /* high, so that running out of ports is within reach */
#define RANKS_COMPARED 64u

static void check_rank(const struct hosts *hosts, uint32_t rank)
{
	const struct host_entry *entry = &hosts->ranks[rank];
	const size_t length = strnlen(entry->name, sizeof(entry->name));

	EXPECT(length > 0 && length <= HOSTS_NAME_MAX);
	EXPECT(!strpbrk(entry->name, " \t\r\n[]#"));
	EXPECT(entry->port != 0 && entry->line != 0);
	for (uint32_t other = 0; other < rank && other < RANKS_COMPARED; other++)
		EXPECT(hosts->ranks[other].port != entry->port ||
		       strcmp(hosts->ranks[other].name, entry->name) != 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct udg_error error = { "" };
	struct hosts hosts;

	if (hosts_parse(data, size, FIRST_PORT, &hosts, &error) < 0) {
		EXPECT(is_one_line(&error));
		return 0;
	}
	EXPECT(hosts.count >= 1 && hosts.count <= HOSTS_RANKS_MAX);
	for (uint32_t rank = 0; rank < hosts.count; rank++)
		check_rank(&hosts, rank);
	hosts_free(&hosts);
	return 0;
}
