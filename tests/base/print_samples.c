/* Prints the sample "report" or "metrics", for check-formats. */
#include <stdio.h>
#include <string.h>

#include "tests/base/evidence_samples.h"

int main(int argc, char **argv)
{
	const struct udg_report report = sample_report();
	const struct udg_stats stats = sample_stats();
	const struct udg_metrics_source sources[] = { { "plain", &stats },
						      { AWKWARD_NAME, &stats } };
	static char text[65536];
	const int length = argc > 1 && strcmp(argv[1], "report") == 0
				   ? udg_report_format(&report, UDG_FORMAT_JSON, text, sizeof(text))
				   : udg_metrics_format(sources, 2, text, sizeof(text));

	return length <= 0 || fputs(text, stdout) < 0;
}
