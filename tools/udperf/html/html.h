/* --report FILE.html: one page with no script, which fetches nothing. */
#ifndef UDPERF_HTML_HTML_H
#define UDPERF_HTML_HTML_H

#include <jansson.h>

/* `report` is the JSON of bw, lat, drill or mesh. Returns zero or a negative errno. */
int html_report_write(const char *path, const json_t *report);

#endif
