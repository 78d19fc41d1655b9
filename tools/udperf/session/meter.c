#include "tools/udperf/session/meter.h"

#include "tools/udperf/cli/parser.h"
#include "tools/udperf/report/report.h"
#include "tools/udperf/support/json.h"
#include "tools/udperf/support/util.h"

json_t *meter_read(struct meter *meter, const struct progress *total, const struct options *options)
{
	const struct progress *last = &meter->last;
	const uint64_t elapsed_ns = monotonic_ns() - meter->start_ns;
	const double seconds =
		to_seconds(last->at_ns ? excess(total->at_ns, last->at_ns) : elapsed_ns);
	const uint64_t received = excess(total->received, last->received);
	json_t *interval = json_object();

	put_text(interval, "test", command_name(options->command));
	put_count(interval, "size", options->size);
	put_count(interval, "threads", options->threads);
	put_real(interval, "at_ms", to_ms(elapsed_ns));
	put_real(interval, "seconds", seconds);
	put_count(interval, "received", received);
	put_count(interval, "lost", excess(total->missing, last->missing));
	report_put_rates(interval, seconds > 0 ? (double)received / seconds : 0, options->size);
	if (total->latency_ns) {
		const uint64_t mean_ns =
			(total->latency_ns - last->latency_ns) / larger(received, 1);

		json_object_set_new(interval, "latency_us",
				    json_pack("{sf}", "mean", (double)mean_ns / 1e3));
	}
	meter->last = *total;
	return interval;
}
