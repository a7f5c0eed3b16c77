/*
 * A *relay* is a function that acts as an allocator's wrapper, whatever its name: it passes on the
 * size that it is given, so its blocks differ in size with its caller.
 */
#pragma once

#include "analyzer/models/heap.h"

struct relays {
	struct map frames; /* the catalog's */
	struct map inlined_places;
};

/* An inlined function is judged only by the stacks that have been resolved by then. */
MUST_CHECK struct error *relays_init(struct relays *relays, const struct heap *heap);
void relays_deinit(struct relays *relays);

bool relays_have(const struct relays *relays, const struct symbols *symbols, uint32_t place_id);
