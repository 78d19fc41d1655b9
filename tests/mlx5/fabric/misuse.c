#include "tests/mlx5/fabric/misuse.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/mlx5/fabric/fabric.h"

void misuse(const char *format, ...)
{
	char line[MISUSE_BYTES];
	const int used = snprintf(line, sizeof(line), "node %u, process %d: ", this_node, getpid());
	uint32_t index;
	va_list args;

	va_start(args, format);
	vsnprintf(line + used, sizeof(line) - (size_t)used, format, args);
	va_end(args);
	index = fabric->misuse_count++;
	if (index >= MISUSE_KEPT)
		return;
	snprintf(fabric->misuse[index], MISUSE_BYTES, "%s", line);
	/* Saying it now as well places it among the program's own output. */
	dprintf(STDERR_FILENO, "mlx5 model: %s\n", line);
}

uint32_t misuse_take(char *text, size_t size)
{
	const uint32_t count = atomic_exchange(&fabric->misuse_count, 0);

	text[0] = '\0';
	for (uint32_t i = 0; i < count && i < MISUSE_KEPT; i++) {
		const size_t used = strlen(text);

		snprintf(text + used, size - used, "%.*s\n", MISUSE_BYTES, fabric->misuse[i]);
	}
	return count;
}
