/*
 * The code in one process image over time.
 *
 * Events are looked at some time after they happened, so a region that was replaced is kept, with
 * the time of its end, until no event can refer to it any more.
 */
#pragma once

#include "recorder/targets/binary.h"

struct region {
	uint64_t start;
	uint64_t end;
	uint64_t from;
	uint64_t until; /* UINT64_MAX while it is there */
	uint64_t shift; /* what to add to an address to get the module's own */
	uint64_t file_offset; /* of `start` */
	uint32_t module;
	bool in_catalog;
	struct binary *binary; /* NULL for anonymous and unreadable code */
};

struct address_space {
	VECTOR(struct region) regions; /* in the order of their arrival */
	uint64_t replaced_at; /* when a region last took another's place */
};

void address_space_deinit(struct address_space *space);

/* Whether the same code is mapped there already. */
bool address_space_has(const struct address_space *space, const struct region *region);

/* Ends what the region overlaps, and takes a reference to its binary. */
MUST_CHECK struct error *address_space_add(struct address_space *space, struct region region);

/* Copies the regions that are there at `time`, for a forked child. */
MUST_CHECK struct error *address_space_inherit(struct address_space *child,
					       const struct address_space *parent, uint64_t time);

/* For a fork that is known only to have come after that time: adds what the parent mapped since. */
MUST_CHECK struct error *address_space_inherit_later(struct address_space *child,
						     const struct address_space *parent,
						     uint64_t time);

/* Valid until the space changes. NULL if no code was there. */
struct region *address_space_find(const struct address_space *space, uint64_t address,
				  uint64_t time);

void address_space_forget_before(struct address_space *space, uint64_t time);

static inline bool region_is_current(const struct region *region)
{
	return region->until == UINT64_MAX;
}
