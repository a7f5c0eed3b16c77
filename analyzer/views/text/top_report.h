/* The report of `reel top`. `top` is the length of each list; 0 leaves that to the list. */
#pragma once

#include "analyzer/emit/output.h"
#include "analyzer/models/profile.h"

MUST_CHECK struct error *top_report_write_text(const struct profile *profile, uint64_t top,
					       const struct output *output);
MUST_CHECK struct error *top_report_write_json(const struct profile *profile, uint64_t top,
					       FILE *file);
