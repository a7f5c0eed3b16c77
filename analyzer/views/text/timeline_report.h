/* The report of `reel timeline`. */
#pragma once

#include "analyzer/emit/output.h"
#include "analyzer/models/timeline.h"

void timeline_write_text(const struct timeline *timeline, const struct output *output);
void timeline_write_json(const struct timeline *timeline, FILE *file);
void timeline_write_csv(const struct timeline *timeline, FILE *file);
