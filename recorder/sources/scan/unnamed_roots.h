/*
 * Without symbols, each word of a module's data is a root of its own, and a container would be
 * split among its head and its tail, or among the slots of its table. This joins them again.
 */
#pragma once

#include "recorder/sources/scan/forest.h"

/* Changes the graph's root edges and the forest's parents, so that each group has its first root.
 */
MUST_CHECK struct error *unnamed_roots_join(struct graph *graph, struct forest *forest,
					    const uint32_t *labels);
