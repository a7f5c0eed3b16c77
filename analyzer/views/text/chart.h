/* A timeline as bar charts in a terminal, a column for each point. */
#pragma once

#include "analyzer/emit/output.h"
#include "analyzer/models/timeline.h"

/* How many points fit beside the labels. */
size_t chart_width(const struct output *output);

void chart_write(const struct timeline *timeline, const struct output *output);
