/* Stands in for libFuzzer in an ordinary build: runs the target once on each file named. */
#include <sys/stat.h>

#include "tests/fuzz/fuzz.h"

static void replay(const char *path)
{
	FILE *file = fopen(path, "rbe");
	struct stat status;
	uint8_t *data;
	size_t size;

	EXPECT(file && fstat(fileno(file), &status) == 0);
	size = (size_t)status.st_size;
	data = malloc(size);
	EXPECT(data && fread(data, 1, size, file) == size);
	fclose(file);
	puts(path);
	fflush(stdout);
	LLVMFuzzerTestOneInput(data, size);
	free(data);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		replay(argv[i]);
	return argc > 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
