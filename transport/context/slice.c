#include "transport/context/slice.h"

void slice_end(struct slice *slice)
{
	const uint64_t now_ns = clock_now(slice->clock);
	const uint64_t took_ns = now_ns - slice->began_ns;

	if (took_ns > slice->limit_ns)
		slice->size = (uint32_t)MAX(slice->size * slice->limit_ns / took_ns, 1);
	else if (took_ns <= slice->limit_ns / 2)
		slice->size = MIN(2 * slice->size, slice->max_size);
	slice->left = slice->size;
	slice->began_ns = now_ns;
	if (now_ns - slice->attended_ns >= slice->limit_ns) {
		slice->attended_ns = now_ns;
		slice->attend(slice, now_ns);
	}
}
