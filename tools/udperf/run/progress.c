#include "tools/udperf/run/progress.h"

#include "tools/udperf/support/json.h"
#include "tools/udperf/support/util.h"

void progress_add(struct progress *sum, const struct progress *part)
{
	sum->at_ns = larger(sum->at_ns, part->at_ns);
	sum->sent += part->sent;
	sum->received += part->received;
	sum->missing += part->missing;
	sum->latency_ns += part->latency_ns;
	sum->recoveries += part->recoveries;
	sum->open_faults += part->open_faults;
	sum->sent_at_recovery += part->sent_at_recovery;
	sum->sent_at_return += part->sent_at_return;
}

json_t *progress_encode(const struct progress *progress)
{
	json_t *encoded = json_object();

	put_count(encoded, "at_ns", progress->at_ns);
	put_count(encoded, "received", progress->received);
	put_count(encoded, "missing", progress->missing);
	return encoded;
}

struct progress progress_decode(const json_t *encoded)
{
	return (struct progress){ .at_ns = get_count(encoded, "at_ns"),
				  .received = get_count(encoded, "received"),
				  .missing = get_count(encoded, "missing") };
}
