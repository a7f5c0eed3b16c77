/* The report of `reel folded`. `top` is how many stacks it lists, or 0 for all. */
#pragma once

#include <stdio.h>

#include "analyzer/models/profile.h"

MUST_CHECK struct error *folded_write_text(const struct profile *profile, uint64_t top, FILE *file);
MUST_CHECK struct error *folded_write_json(const struct profile *profile, uint64_t top, FILE *file);
