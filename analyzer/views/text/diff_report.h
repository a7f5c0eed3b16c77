/* The report of `reel diff`. `top` is the length of each list; 0 leaves that to the list. */
#pragma once

#include "analyzer/emit/output.h"
#include "analyzer/models/comparison.h"

MUST_CHECK struct error *diff_write_text(const struct comparison *comparison, uint64_t top,
					 const struct output *output);
void diff_write_json(const struct comparison *comparison, uint64_t top, FILE *file);
