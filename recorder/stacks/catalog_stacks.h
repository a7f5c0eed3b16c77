/* The steps that all kinds of stack take on their way into the catalog. */
#pragma once

#include "format/catalog.h"

/* Replaces a frame's id with that of a copy that is marked as guessed. */
static inline MUST_CHECK struct error *add_guessed_copy(struct catalog *catalog, uint32_t *frame)
{
	struct frame copy = *catalog_frame(catalog, *frame);
	copy.guessed = true;
	return catalog_add(catalog, TABLE_FRAMES, &copy, frame);
}

/* Puts the frames on top of *stack. */
static inline MUST_CHECK struct error *
add_frames(struct catalog *catalog, const uint32_t *innermost_first, size_t count, uint32_t *stack)
{
	while (count--)
		TRY(catalog_add_stack(catalog, *stack, innermost_first[count], stack));
	return NULL;
}
