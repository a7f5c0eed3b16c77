/* A flame graph as an SVG file: drawn for viewers without scripts, and live in the others. */
#pragma once

#include "analyzer/models/comparison.h"

MUST_CHECK struct error *flame_svg_write(const struct profile *profile, FILE *file);
MUST_CHECK struct error *flame_svg_write_comparison(const struct comparison *comparison,
						    FILE *file);
