/* Axes and marks in inline SVG. Positions are in the units of the data. */
#ifndef UDPERF_HTML_CHART_H
#define UDPERF_HTML_CHART_H

#include <stdbool.h>
#include <stdio.h>

#include "tools/udperf/support/units.h"

struct axis {
	double low;
	double high;
	double step; /* between ticks; on a logarithmic axis, their ratio */
	bool logarithmic;
	struct phrase (*label)(double value);
};

/* From zero to `high`, with round ticks. With `to_tick`, it goes on to the next one. */
struct axis axis_linear(double high, bool to_tick, struct phrase (*label)(double value));

/* Between the powers of `base` that enclose the range. */
struct axis axis_logarithmic(double low, double high, double base,
			     struct phrase (*label)(double value));

struct chart {
	FILE *page;
	int height;
	struct axis x;
	struct axis y;
};

void chart_begin(const struct chart *chart, const char *title);
void chart_end(const struct chart *chart);

/* `style` is a class of the page's style sheet. */
void chart_path_begin(const struct chart *chart, const char *style);
void chart_path_point(const struct chart *chart, double x, double y);
void chart_path_end(const struct chart *chart);

void chart_box(const struct chart *chart, const char *style, double x_from, double x_to, double y,
	       const char *tooltip);

/* A dashed line across the chart. */
void chart_rule_at_x(const struct chart *chart, double x);
void chart_rule_at_y(const struct chart *chart, double y, const char *label);

/*
 * Writes above the chart at `x`, unless that would run into the last caption. `*free_from` keeps
 * track, and starts at zero.
 */
void chart_caption(const struct chart *chart, double x, const char *text, double *free_from);

#endif
