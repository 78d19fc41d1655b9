/* The drills as a table for a person, a row as each one ends. */
#ifndef UDPERF_DRILL_TABLE_H
#define UDPERF_DRILL_TABLE_H

#include <jansson.h>
#include <stdbool.h>

void table_print_heading(const json_t *first_report);
void table_print_row(const json_t *report);
void table_print_total(size_t drills, size_t failed, bool complete);

#endif
