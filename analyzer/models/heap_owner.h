/* The heap model's inside: what happens to an owner as a whole, and what its two files share. */
#pragma once

#include "analyzer/models/heap.h"

/* A block's tag is its site and one flag: it took the address of a block that was still live. */
enum { TAG_REPLACED_ANOTHER = 1, TAG_SITE_SHIFT = 1 };

/* Adds `heap->owners.items[id]`. */
MUST_CHECK struct error *heap_owner_add(struct heap *heap, uint32_t id);
void heap_owner_destroy(struct heap_owner *owner);

/* Takes the points of its sites' histories that are due. Call it before anything of it changes. */
MUST_CHECK struct error *heap_owner_advance_clock(struct heap *heap, struct heap_owner *owner,
						  uint64_t time);

/* Its blocks stop being live, without being leaks. */
void heap_owner_forget_blocks(struct heap *heap, struct heap_owner *owner, uint64_t time);

MUST_CHECK struct error *heap_owner_end(struct heap *heap, struct heap_owner *owner,
					enum owner_state state, uint64_t time);

/* At the window's end. */
MUST_CHECK struct error *heap_owner_finish(struct heap *heap, struct heap_owner *owner);

void heap_site_apply_losses(const struct heap *heap, struct heap_site *site);

static inline struct heap_site *site_of(const struct heap *heap, const struct block *block)
{
	return heap_site(heap, block->tag >> TAG_SITE_SHIFT);
}

static inline bool in_kernel(const struct heap *heap)
{
	return space_source(heap->space) == SOURCE_KMEM;
}

/* Peaks and losses do not visit the sites. Each site takes note of them before it next changes. */
static inline void catch_up(const struct heap *heap, struct heap_site *site)
{
	if (site->peaks_seen != heap->peaks) {
		site->peaks_seen = heap->peaks;
		site->peak = site->live;
	}
	if (UNLIKELY(site->losses_seen != heap->loss_count))
		heap_site_apply_losses(heap, site);
}
