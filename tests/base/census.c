#include "tests/base/census.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static bool is_library_thread(const char *path)
{
	FILE *file = fopen(path, "re");
	char name[32];
	bool ours;

	if (!file)
		return false;
	ours = fgets(name, sizeof(name), file) && strncmp(name, "udgram-", strlen("udgram-")) == 0;
	fclose(file);
	return ours;
}

static int count_paths(const char *pattern, bool (*filter)(const char *path))
{
	glob_t found;
	int count = 0;

	if (glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
		return -1;
	for (size_t i = 0; i < found.gl_pathc; i++)
		count += !filter || filter(found.gl_pathv[i]);
	globfree(&found);
	return count;
}

int census_descriptors(void)
{
	return count_paths("/proc/self/fd/*", NULL);
}

int census_threads(void)
{
	return count_paths("/proc/self/task/*/comm", is_library_thread);
}

bool census_threads_reach(int count)
{
	for (int waits = 0; census_threads() != count;)
		if (!keep_waiting(&waits))
			return false;
	return true;
}

bool keep_waiting(int *waits)
{
	usleep(1000);
	return ++*waits < 30000;
}
