/* The sections of a page. Each writes nothing if the report has nothing for it. */
#ifndef UDPERF_HTML_SECTIONS_H
#define UDPERF_HTML_SECTIONS_H

#include <jansson.h>
#include <stdio.h>

/* plots.c */
void section_timeline(FILE *page, const json_t *report);
void section_latency(FILE *page, const json_t *report);
void section_sweep_plot(FILE *page, const json_t *report);

/* heat_map.c */
void section_heat_maps(FILE *page, const json_t *report);

/* tables.c */
void section_sweep_table(FILE *page, const json_t *report);
void section_drills(FILE *page, const json_t *report);
void section_ranks(FILE *page, const json_t *report);
void section_paths(FILE *page, const json_t *report);
void section_events(FILE *page, const json_t *report);
void section_flight_records(FILE *page, const json_t *report);
void section_accounts(FILE *page, const json_t *report);

#endif
