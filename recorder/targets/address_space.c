#include "recorder/targets/address_space.h"

void address_space_deinit(struct address_space *space)
{
	VECTOR_FOR_EACH(region, &space->regions)
		binary_release(region->binary);
	vector_deinit(&space->regions);
}

bool address_space_has(const struct address_space *space, const struct region *region)
{
	VECTOR_FOR_EACH(known, &space->regions) {
		if (region_is_current(known) && known->start <= region->start &&
		    region->end <= known->end && known->module == region->module &&
		    known->binary == region->binary && known->shift == region->shift)
			return true;
	}
	return false;
}

/* Appends the part of a region between two addresses, as a region that begins at `from`. */
static struct error *append(struct address_space *space, struct region region, uint64_t start,
			    uint64_t end, uint64_t from)
{
	if (start >= end)
		return NULL;
	region.file_offset += start - region.start;
	region.start = start;
	region.end = end;
	region.from = from;
	region.until = UINT64_MAX;
	TRY(VECTOR_PUSH(&space->regions, region));
	if (region.binary)
		region.binary->users++;
	return NULL;
}

struct error *address_space_add(struct address_space *space, struct region region)
{
	for (size_t index = space->regions.count; index--;) {
		struct region old = space->regions.items[index];
		if (!region_is_current(&old) || old.end <= region.start || region.end <= old.start)
			continue;
		/* A JIT's memory is reported again whenever it grows or changes its protection. */
		if (!old.binary && !region.binary && old.module == region.module &&
		    old.shift == region.shift) {
			region.start = MIN(region.start, old.start);
			region.end = MAX(region.end, old.end);
			space->regions.items[index].until = region.from;
			continue;
		}
		space->regions.items[index].until = region.from;
		space->replaced_at = region.from;
		TRY(append(space, old, old.start, region.start, region.from));
		TRY(append(space, old, region.end, old.end, region.from));
	}
	return append(space, region, region.start, region.end, region.from);
}

static bool is_there_at(const struct region *region, uint64_t time)
{
	return region->from <= time && time < region->until;
}

struct error *address_space_inherit(struct address_space *child, const struct address_space *parent,
				    uint64_t time)
{
	VECTOR_FOR_EACH(region, &parent->regions) {
		struct region copy = *region;
		copy.in_catalog = false;
		if (is_there_at(region, time))
			TRY(append(child, copy, copy.start, copy.end, time));
	}
	return NULL;
}

struct error *address_space_inherit_later(struct address_space *child,
					  const struct address_space *parent, uint64_t time)
{
	VECTOR_FOR_EACH(region, &parent->regions) {
		struct region copy = *region;
		copy.in_catalog = false;
		if (region->from > time && !address_space_find(child, copy.start, time))
			TRY(append(child, copy, copy.start, copy.end, time));
	}
	return NULL;
}

struct region *address_space_find(const struct address_space *space, uint64_t address,
				  uint64_t time)
{
	VECTOR_FOR_EACH(region, &space->regions) {
		if (region->start <= address && address < region->end && is_there_at(region, time))
			return region;
	}
	return NULL;
}

void address_space_forget_before(struct address_space *space, uint64_t time)
{
	size_t kept = 0;
	VECTOR_FOR_EACH(region, &space->regions) {
		if (region->until < time)
			binary_release(region->binary);
		else
			space->regions.items[kept++] = *region;
	}
	space->regions.count = kept;
}
