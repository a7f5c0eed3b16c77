/* The names of a scan's roots and types, as strings of the catalog. */
#pragma once

#include "analyzer/playback/scans.h"

/* The row is a SCAN_ROOT, and its stack must have been resolved. */
MUST_CHECK struct error *name_root(const struct symbols *symbols, const struct scan_row *root,
				   uint32_t *name);

/* Takes the symbol of a C++ type's name, or 0. `known` keeps the answers. */
MUST_CHECK struct error *name_type(struct catalog *catalog, struct map *known, uint32_t symbol,
				   uint32_t *name);
