/* The report of `reel counters`. `top` is how many functions it lists, or 0 for all. */
#pragma once

#include "analyzer/emit/output.h"
#include "analyzer/models/counter_summary.h"

void counter_report_write_text(const struct counter_summary *summary, uint64_t top,
			       const struct output *output);
void counter_report_write_json(const struct counter_summary *summary, uint64_t top, FILE *file);
