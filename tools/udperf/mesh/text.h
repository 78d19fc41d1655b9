/* A mesh's report for a person. */
#ifndef UDPERF_MESH_TEXT_H
#define UDPERF_MESH_TEXT_H

#include "tools/udperf/mesh/verdict.h"

void text_print(const struct mesh_results *results, const struct verdict *verdict);

#endif
