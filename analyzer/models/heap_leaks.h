/* The part of the heap model that finds an owner's leaks, and keeps the history behind trends. */
#pragma once

#include "analyzer/models/heap.h"

/* Declares `site`, which points at each of the owner's sites in turn. */
#define OWNER_FOR_EACH_SITE(site, heap, owner)                                                     \
	for (struct heap_site * (site) = linked_site(heap, (owner)->first_site); (site);           \
	     (site) = linked_site(heap, (site)->next_of_owner))

static inline struct heap_site *linked_site(const struct heap *heap, uint32_t id_plus_one)
{
	return id_plus_one ? heap_site(heap, id_plus_one - 1) : NULL;
}

void heap_begin_life(const struct heap *heap, struct heap_owner *owner);

/* Counts the owner's live blocks as leaked, at the end of its life or of the window. */
MUST_CHECK struct error *heap_count_leaks(struct heap *heap, struct heap_owner *owner,
					  uint64_t time);

/* Keeps the owner's live blocks in the levels up to the checkpoint that lists them anew. */
MUST_CHECK struct error *heap_bridge_restart(struct heap *heap, struct heap_owner *owner,
					     uint64_t time);

/* Tells the ledger that all of the owner's blocks go. Leaked ones stay among the leaks. */
MUST_CHECK struct error *heap_close_in_ledger(struct heap *heap, struct heap_owner *owner,
					      uint64_t time, bool leaked);
